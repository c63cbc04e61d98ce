package research

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/pipeline"
)

func morphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "morph IN OUT N",
		Short: "Make N entry traces of each exit trace, over different paths (TraceMorph)",
		Long: `Write each exit trace's TraceMove, then N-1 more shifts of it that take their
propagation delay and congestion from other traces. The same seed gives the
same output on any number of cores.

The other methods are baselines, and shift nothing: netaugment writes each
trace and N-1 random edits of its bursts, and repeat writes it N times.`,
		Example: `  cellshift morph demo/exit training.cells.zst 4
  cellshift morph test.hdf5 morphed.hdf5 4 --pool train.hdf5 --seed 7`,
		Args: cli.ExactArgs(3),
	}
	flags, morph := transformFlags(cmd), &pipeline.Morph{Method: pipeline.TraceMorph}
	target := targetFlags(cmd)
	choiceFlag(cmd, &morph.Method, "method", "how to augment", pipeline.TraceMorph, pipeline.NetAugment, pipeline.Repeat)
	cmd.Flags().Uint64VarP(&morph.Seed, "seed", "z", 1, "seed `S` of the random draws")
	pool := cmd.Flags().String("pool", "", "draw from the traces in `SET`, and not from those of IN")
	cli.DeclareArgs(cmd, cli.Traces, cli.Output, cli.Value)
	cli.DeclareFlags(cmd, cli.Traces, "pool")
	addReferenceShiftFlags(cmd, &flags.Filter)
	addAlias(cmd, "train", "t", "pool")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		in, out := args[0], args[1]
		if morph.N, err = strconv.Atoi(args[2]); err != nil || morph.N < 1 || morph.N > pipeline.MaxFactor {
			return cli.Usagef("N must be a whole number from 1 to %d, not %q", pipeline.MaxFactor, args[2])
		}
		if morph.Method != pipeline.TraceMorph && (cmd.Flags().Changed("model") || cmd.Flags().Changed("position")) {
			return cli.Usagef("--method %s shifts nothing, so it takes no --model or --position; run move first", morph.Method)
		}
		if *pool == pipeline.Stdio && in == pipeline.Stdio {
			return cli.Usagef("only one of IN and --pool can be standard input")
		}
		if morph.NeedsPool() && *pool == "" && flags.Stream.Durable != "" {
			return cli.Usagef("a --durable worker sees only its share of IN; name the traces to draw from with --pool")
		}
		morph.Target = target()

		counts, err := morph.Run(cmd.Context(), flags.source(cmd, in), *pool, flags.destination(out))
		if err != nil {
			return err
		}
		flags.summarize(cmd, counts)
		return nil
	}
	return cmd
}
