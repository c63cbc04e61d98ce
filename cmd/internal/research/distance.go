package research

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/distance"
	"github.com/cellshift/cellshift/pipeline"
)

func distanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "distance A B",
		Short: "Measure how far apart the traces of two sets are, paired by id",
		Long: `Pair the traces of A and B by id, and print the mean and standard deviation of
six distances between the directions of their first 5,000 cells.`,
		Example: `  cellshift distance demo/entry demo/truth`,
		Args:    cli.ExactArgs(2),
	}
	flags, show := readFlags(cmd), cli.ReportFlag(cmd)
	cli.DeclareArgs(cmd, cli.Traces)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == pipeline.Stdio && args[1] == pipeline.Stdio {
			return cli.Usagef("only one of A and B can be standard input")
		}
		var result *distance.Report
		err := flags.read(cmd, args[0], func(a *pipeline.Input) error {
			b, err := pipeline.Open(args[1], flags.Second())
			if err != nil {
				return err
			}
			defer b.Close()
			result, err = distance.Compare(cmd.Context(), a, b)
			return err
		})
		if err != nil {
			return err
		}
		flags.Notes.Add("traces only in A", result.OnlyA)
		flags.Notes.Add("traces only in B", result.OnlyB)
		flags.Notes.Add("pairs matched only by their files' names", result.ByName)
		defer cli.Summarize(cmd, flags.Notes, "compared %s", cli.Plural(int64(result.Pairs), "pair"))
		return show(result)
	}
	return cmd
}
