package research

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/internal/format/gtt23"
)

func indexCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "index FILE",
		Short: "Add the indexes to an HDF5 file of traces, in place",
		Long: `Write /index/uuid, uuid_gtt23, aug_index, len, label, day and port, for each of
those fields that the rows have. An index that is up to date stays as it is.
The files that cellshift writes have them all already.`,
		Example: `  cellshift index entry.hdf5`,
		Args:    cli.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := gtt23.UpdateIndexes(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			outcome := "the indexes are up to date"
			if len(result.Written) > 0 {
				outcome = "wrote " + strings.Join(result.Written, ", ")
			}
			cli.Summarize(cmd, nil, "read %s; %s", cli.Plural(result.RowCount, "row"), outcome)
			return nil
		},
	}
	cli.DeclareArgs(cmd, cli.Traces)
	return cmd
}
