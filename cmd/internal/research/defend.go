package research

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/eval/run"
	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/pipeline"
)

func defendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "defend IN OUT --defense NAME",
		Short: "Simulate a defense, and report its overheads",
		Long: `Write each trace or capture as it would look under a defense, and report the
overheads in bandwidth and latency. The output has only times and directions, so
nothing in it marks the padding. Each trace starts at its first request,
unless --from-begin=false.

The defenses:
` + describeTable(defense.Table()),
		Example: `  cellshift defend demo/entry padded --defense tamaraw
  cellshift defend captures padded.jsonl --defense buflo --buflo-size 1500 --json
  cellshift defend demo/entry train --defense regulator:preset=light --link 10/2 --copies 4`,
		Args: cli.ExactArgs(2),
	}
	flags, show := transformFlags(cmd), cli.ReportFlag(cmd)
	flags.trimInputByDefault(cmd)
	defenses := addTableFlags(cmd, defense.Table(), "defense", "", prefixedFlag)
	var opt defense.Options
	cmd.Flags().Uint64Var(&opt.Seed, "seed", 1, "the same `NUMBER` gives the same padding")
	simulationFlags(cmd, &opt)
	cli.DeclareArgs(cmd, cli.Traces, cli.Output)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in, out := args[0], args[1]
		choice, err := defenses.chosen()
		if err != nil {
			return err
		}
		if out == pipeline.Stdio && cmd.Flags().Changed("json") {
			return cli.Usagef("the traces and the --json report can't both go to standard output")
		}
		opt.Defense = choice.Value
		opt.KeepSetupCells = !flags.Filter.FromBegin

		cost, counts, err := run.Defend(cmd.Context(), flags.source(cmd, in), flags.destination(out), opt)
		if err != nil {
			return blameUsage(err)
		}
		flags.summarize(cmd, counts)
		if out == pipeline.Stdio {
			return cost.WriteText(os.Stderr)
		}
		return show(cost)
	}
	return cmd
}

// simulationFlags adds the flags that say how any defense is simulated.
func simulationFlags(cmd *cobra.Command, opt *defense.Options) {
	cmd.Flags().Var(&opt.Link, "link", "queue all packets at a bottleneck of so many `MBIT`/s: 10, or 10/2 for down and up")
	opt.Copies = 1
	cmd.Flags().Var(setting.Count(&opt.Copies, defense.MaxCopies), "copies", "defend each trace `N` times; its copies are one group")
}
