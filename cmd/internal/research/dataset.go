package research

import (
	"math"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/eval/run"
	"github.com/cellshift/cellshift/pipeline"
)

func datasetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dataset IN OUTDIR",
		Short: "Clean, balance and split traces for training",
		Long: `Write the parts of a data set to OUTDIR, with one numbering of the labels.
Copies of one trace and the legs of one conflux set always go to the same part.
OUTDIR/dataset.json records the inputs' hashes, the command, the seed and the
version. The same seed gives the same parts.`,
		Example: `  cellshift dataset demo/entry sets --drop-short --balance --to npz
  cellshift dataset gtt23.hdf5 weeks --split-days train=1-7 --split-days test=8-49`,
		Args: cli.ExactArgs(2),
	}
	traces := transformFlags(cmd)
	show := cli.ReportFlag(cmd)
	var opt dataset.Options
	flags := cmd.Flags()
	_ = flags.MarkHidden(classesFlag) // the flag exists
	flags.BoolVar(&opt.DropShort, "drop-short", false, "drop traces of under 25 cells, or under Q1 - 1.5 IQR for their label")
	countFlag(cmd, &opt.Top, "top", "keep the `K` commonest labels", math.MaxInt32)
	countFlag(cmd, &opt.PerLabel, "per-label", "keep `N` traces of each label, and drop the labels with fewer", math.MaxInt32)
	flags.BoolVar(&opt.Balance, "balance", false, "keep as many traces of each label as the rarest has")
	flags.BoolVar(&opt.EveryPart, "in-every-part", false, "drop the labels that can't be in every part (always so for npz)")
	flags.BoolVar(&opt.OpenWorld, "open-world", false, "keep the traces of the labels dropped, as background")
	flags.Uint64Var(&opt.Seed, "seed", 1, "seed `S` of the random draws")
	pair := flags.String("pair", "", "also write the traces of `SET` that have the same ids, as PART-pair")
	shares := flags.String("split", "train=80,valid=10,test=10", "each part's `SHARES` of every label; 100 for no split")
	flags.Func("split-days", "split by day: a part and its days, such as train=1-7; repeat for each `PART`", func(word string) error {
		part, err := dataset.ParseDays(word)
		opt.Parts = append(opt.Parts, part)
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("split", "split-days")
	cmd.MarkFlagsMutuallyExclusive("per-label", "balance")
	cli.DeclareArgs(cmd, cli.Traces, cli.Output)
	cli.DeclareFlags(cmd, cli.Traces, "pair")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if opt.Parts == nil {
			opt.Parts, err = dataset.ParseShares(*shares)
		} else {
			err = dataset.CheckParts(opt.Parts)
		}
		switch {
		case err != nil:
			return cli.Usagef("%w", err)
		case traces.Stream.Follow || traces.Stream.Durable != "":
			return cli.Usagef("dataset reads a stream up to its present end, so it takes no --follow or --durable")
		case flags.Changed(classesFlag):
			return cli.Usagef("dataset numbers the labels itself, so it takes no --%s", classesFlag)
		case args[1] == pipeline.Stdio || args[0] == pipeline.Stdio && *pair == pipeline.Stdio:
			return cli.Usagef("OUTDIR must be a folder, and only one of IN and --pair can be standard input")
		}

		record, err := run.BuildDataset(cmd.Context(), traces.source(cmd, args[0]), *pair, traces.destination(args[1]), opt)
		if err != nil {
			return err
		}
		defer cli.Summarize(cmd, traces.Notes, "read %s, wrote %s with %s", cli.Plural(int64(record.Inputs[0].Traces), "trace"),
			cli.Plural(int64(len(record.Parts)), "part"), cli.Plural(int64(len(record.Labels)), "label"))
		return show(record)
	}
	return cmd
}
