// Package research holds the commands that only the program cellshift has: those
// that collect traces as a client, transform them or evaluate them.
package research

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
)

// Commands returns the commands in the order that the help lists them.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		replayCommand(),
		labCommand(),
		crawlCommand(),
		proxyCommand(),
		moveCommand(),
		morphCommand(),
		convertCommand(),
		mergeCommand(),
		indexCommand(),
		inspectCommand(),
		distanceCommand(),
		datasetCommand(),
		defendCommand(),
		overheadCommand(),
		featuresCommand(),
		evalCommand(),
		compareCommand(),
	}
}

type report = cli.Report
