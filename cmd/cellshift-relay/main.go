// Command cellshift-relay has only the commands of cellshift that a relay needs.
// It is all that the systemd units and the package scripts run.
package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/cmd/internal/relay"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cellshift-relay",
		Short: "Record Tor cell traces at an exit relay, and shift them to the entry",
		Example: `  sudo cellshift-relay setup
  sudo cellshift-relay doctor --config /etc/cellshift/cellshift.toml`,
	}
	commands := relay.Commands()
	renameInExamples(commands)
	return cli.NewRoot(root, commands...)
}

// renameInExamples makes the examples work on a relay that has only this program.
func renameInExamples(commands []*cobra.Command) {
	for _, cmd := range commands {
		cmd.Example = strings.ReplaceAll(cmd.Example, " cellshift ", " cellshift-relay ")
		renameInExamples(cmd.Commands())
	}
}
