// Command cellshift records Tor cell traces at an exit, shifts them to the
// entry, and evaluates traffic analysis and defenses on them.
package main

import (
	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/cmd/internal/relay"
	"github.com/cellshift/cellshift/cmd/internal/research"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "cellshift",
		Short: "Record Tor cell traces at an exit, shift them to the entry, and evaluate them",
		Example: `  cellshift lab demo                      # traces from a private Tor network
  cellshift move demo/exit entry.jsonl    # shift them to the entry`,
	}
	return cli.NewRoot(root, append(relay.Commands(), research.Commands()...)...)
}
