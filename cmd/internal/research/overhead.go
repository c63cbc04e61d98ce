package research

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/run"
	"github.com/cellshift/cellshift/pipeline"
)

func overheadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "overhead ORIGINAL DEFENDED",
		Short: "Measure the overheads of traces that were defended elsewhere",
		Long: `Pair each trace of DEFENDED with the trace of ORIGINAL that has its id, or that
was exported under its file name, and report the overheads in bandwidth and latency.
An id may end in -copyN for one of several copies, and then in -pathN or _split_N
for one of several circuits. Filters apply to ORIGINAL.`,
		Example: `  cellshift overhead demo/entry padded`,
		Args:    cli.ExactArgs(2),
	}
	flags, show := readFlags(cmd), cli.ReportFlag(cmd)
	var fromBegin *bool
	setOptionalFromBegin(cmd, &fromBegin, " (the default, unless DEFENDED was stored as whole circuits)")
	cli.DeclareArgs(cmd, cli.Traces)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		original, defended := args[0], args[1]
		if original == pipeline.Stdio && defended == pipeline.Stdio {
			return cli.Usagef("only one of ORIGINAL and DEFENDED can be standard input")
		}
		cost, err := run.MeasureOverhead(cmd.Context(), flags.source(cmd, original), defended, fromBegin)
		if err != nil {
			return err
		}
		defer cli.Summarize(cmd, flags.Notes, "measured %s", cli.Plural(cost.Traces, "pair"))
		return show(cost)
	}
	return cmd
}
