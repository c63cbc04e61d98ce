package research

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

const classesFlag = "npz-classes"

// countFlag adds a flag that takes a whole number from 1 to most.
func countFlag(cmd *cobra.Command, value *int, name, usage string, most int) {
	cmd.Flags().Func(name, usage, func(word string) (err error) {
		if *value, err = strconv.Atoi(word); err != nil || *value < 1 || *value > most {
			return fmt.Errorf("use a whole number from 1 to %d", most)
		}
		return nil
	})
}

func rangesFlag(cmd *cobra.Command, value *trace.Ranges, name, usage string) {
	cmd.Flags().Func(name, usage, func(word string) error {
		more, err := trace.ParseRanges(word)
		*value = append(*value, more...)
		return err
	})
}

// keep adds names to one of a filter's sets.
func keep(set *map[string]bool, names ...string) {
	if *set == nil {
		*set = map[string]bool{}
	}
	for _, name := range names {
		(*set)[name] = true
	}
}

func filterFlags(cmd *cobra.Command, f *pipeline.Filter) {
	choiceFlag(cmd, &f.LabelBy, "label", "label each trace by this field", pipeline.ByPort, pipeline.ByHost)
	cmd.Flags().IntVar(&f.MinCells, "min-cells", 0, "read only traces of at least `N` cells")
	countFlag(cmd, &f.MaxCells, "max-cells", "read only traces of at most `N` cells", trace.MaxCells)
	cmd.Flags().Func("only-label", "read only traces with this `LABEL`; may be repeated", func(label string) error {
		keep(&f.Labels, label)
		return nil
	})
	cmd.Flags().Func("only-labels", "read only traces with a label in `FILE`, one to a line", func(path string) error {
		labels, err := list.Items(path)
		keep(&f.Labels, labels...)
		return err
	})
	const onlyLoads = "read only the traces of loads that succeeded, by the log of a crawl or proxy at `PATH`; may be repeated"
	cmd.Flags().Func("only-loads", onlyLoads, func(path string) error {
		log, err := loadlog.Read(path)
		f.Loads = append(f.Loads, log)
		return err
	})
	cmd.Flags().Func("only-relay", "read only traces from the relay of this `NAME`; may be repeated", func(name string) error {
		keep(&f.Relays, name)
		return nil
	})
	const onlyModel = "read only traces shifted by the model of this `NAME`, or by " + pipeline.NoModel + "; may be repeated"
	cmd.Flags().Func("only-model", onlyModel, func(name string) error {
		keep(&f.Models, name)
		return nil
	})
	rangesFlag(cmd, &f.Days, "days", "read only traces of these `DAYS`, such as 1-7,43-49")
	rangesFlag(cmd, &f.Ports, "ports", "read only traces to these `PORTS`, such as 80,443")
	addFromBeginFlag(cmd, f)
	cli.DeclareFlags(cmd, cli.File, "only-labels", "only-loads")
}

func arraysFlag(cmd *cobra.Command, arrays *npz.Arrays) {
	usage := "read these `ARRAYS` of an npz file, a pickle or a directory of arrays, such as X_train,y_train or dir_seq,time_seq,labels"
	cmd.Flags().Func("npz-arrays", usage, func(names string) (err error) {
		*arrays, err = npz.ParseArrays(names)
		return err
	})
}

func npzFlags(cmd *cobra.Command, opt *npz.Options) {
	usage := fmt.Sprintf("pad or cut the rows of an npz file to `N` cells (default %d)", npz.DefaultLength)
	countFlag(cmd, &opt.Length, "npz-length", usage, trace.MaxCells)
	cmd.Flags().BoolVar(&opt.Directions, "npz-directions", false, "write directions to an npz file, and not signed times")
	cmd.Flags().Func(classesFlag, "number an npz file's classes as the data set in `DIR` does", func(dir string) error {
		record, err := dataset.ReadRecord(dir)
		if err == nil {
			opt.Classes = record.Labels
		}
		return err
	})
	cli.DeclareFlags(cmd, cli.File, classesFlag)
}
