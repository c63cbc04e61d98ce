package research

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/pipeline"
)

func convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert IN OUT",
		Short: "Copy traces from one format to another",
		Long: `Copy traces from one format to another. OUT's name tells its format: *.cells.zst
or a directory for shards, *.jsonl, *.jsonl.zst or - for JSON lines, *.hdf5 for
GTT23 and *.npz for WFlib; --to writes a Wang or Maybenot directory. IN's format
is known by its content, and may also be captures, a GWF log, or pickled or .npy
arrays such as DF's X_train_NoDef.pkl.`,
		Example: `  cellshift convert demo/entry entry.jsonl.zst
  cellshift convert run1.log.xz sites --to wang --label port --min-cells 100
  cellshift convert demo/entry - | head -n 1
  cellshift convert nats://127.0.0.1:4222/ENTRY - --follow`,
		Args: cli.ExactArgs(2),
	}
	flags := transformFlags(cmd)
	cli.DeclareArgs(cmd, cli.Traces, cli.Output)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return flags.transform(cmd, args[0], args[1], pipeline.Copy)
	}
	return cmd
}
