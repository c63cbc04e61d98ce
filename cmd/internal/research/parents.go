package research

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/pipeline"
)

func (r *reading) addParentsFlag(cmd *cobra.Command) {
	const usage = "give traces that have only a parent's id the label, day and port of that parent in this `FILE`; may be repeated"
	names := cmd.Flags().StringArray("parents", nil, usage)
	cli.DeclareFlags(cmd, cli.Traces, "parents")
	beforeRun(cmd, func([]string) error {
		var sources []pipeline.Source
		for _, name := range *names {
			sources = append(sources, r.another().source(cmd, name).Unnoted())
		}
		if len(sources) > 0 {
			r.Parents = &pipeline.Parents{Sources: sources}
		}
		return nil
	})
}
