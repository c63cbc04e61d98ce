package research

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move IN OUT",
		Short: "Shift exit traces to the entry (TraceMove)",
		Long: `Shift each exit trace to where an observer nearer the client would see it,
using the round-trip times that the trace itself reveals. A trace that reveals
none is left out and counted.`,
		Example: `  cellshift move demo/exit entry.jsonl
  cellshift move exit.jsonl.zst isp.cells.zst --position isp`,
		Args: cli.ExactArgs(2),
	}
	flags, target := transformFlags(cmd), targetFlags(cmd)
	cli.DeclareArgs(cmd, cli.Traces, cli.Output)
	addReferenceShiftFlags(cmd, &flags.Filter)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.transform(cmd, args[0], args[1], pipeline.Move(target(), flags.Notes))
	}
	return cmd
}

// targetFlags adds --model and --position, and returns the function that reads them.
func targetFlags(cmd *cobra.Command) func() pipeline.Target {
	model, position := shift.Paper, trace.Entry.String()
	choiceFlag(cmd, &model, "model", "the model of the circuit", shift.Models...)
	cmd.Flag("model").Usage = "the model of the circuit: " + shift.ModelHelp()
	choiceFlag(cmd, &position, "position", "where the observer sits", "middle", "entry", "isp", "client")
	return func() pipeline.Target {
		to := pipeline.Target{Model: model}
		_ = to.Position.UnmarshalText([]byte(position)) // the flag takes only positions
		return to
	}
}
