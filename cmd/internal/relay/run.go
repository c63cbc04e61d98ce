package relay

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon"
	"github.com/cellshift/cellshift/daemon/config"
)

var errNoConfig = cli.Usagef("--config FILE is needed; the package's is /etc/cellshift/cellshift.toml, and the source's etc/cellshift.toml")

func configFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().StringP("config", "c", "", "read the settings from this TOML `FILE`")
	cli.DeclareFlags(cmd, cli.File, "config")
	return path
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run --config FILE",
		Short: "Record a patched tor's circuits, and store their exit and entry traces",
		Long: `Attach to the control port of a tor built by 'cellshift build-tor', and store
each circuit that it records twice: as the exit saw it, and shifted to the entry.

The daemon waits for a tor that isn't up, and attaches again when tor restarts.
It logs to stderr. SIGTERM or Ctrl-C finishes the shards and ends it. SIGHUP is
ignored: restart it to apply a changed config.`,
		Example: `  cellshift run --config /etc/cellshift/cellshift.toml`,
		Args:    cli.ExactArgs(0),
	}
	path := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return errNoConfig
		}
		// Neither a reload nor the loss of the log's reader may end a recording.
		signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
		cfg, err := config.Load(*path)
		if err != nil {
			return err
		}
		return daemon.Serve(cmd.Context(), cfg, daemon.NewLog())
	}
	return cmd
}
