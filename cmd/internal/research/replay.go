package research

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/pipeline"
)

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay IN --config FILE",
		Short: "Send captured exit traces through the daemon's own shift, shards and NATS",
		Long: `Treat each exit trace of IN as the daemon treats a circuit that has just closed:
shift it, add both forms to the configured shards, and publish them to NATS if
that is configured. Traces keep their ids. No tor is needed, and a daemon must
not be running on the same folders. It ends once NATS has acknowledged everything.`,
		Example: `  cellshift replay demo/exit --config cellshift.toml
  cellshift replay exit.jsonl.zst --config cellshift.toml --rate 1000`,
		Args: cli.ExactArgs(1),
	}
	flags := readFlags(cmd)
	path := cmd.Flags().StringP("config", "c", "", "read the settings from this TOML `FILE`")
	rate := cmd.Flags().Float64("rate", 0, "send `N` traces a second (default: as fast as they go)")
	cmd.Flags().Lookup(fromBeginFlag).Hidden = true
	cli.DeclareArgs(cmd, cli.Traces)
	cli.DeclareFlags(cmd, cli.File, "config")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.Filter.FromBegin {
			return cli.Usagef("--from-begin would cut the cells that the shift needs")
		}
		if *path == "" {
			return cli.Usagef("--config FILE is needed; etc/cellshift.toml in the source is a commented sample")
		}
		if cmd.Flags().Changed("rate") && !(*rate >= 0.001) {
			return cli.Usagef("--rate must be 0.001 or more")
		}
		cfg, err := config.Load(*path)
		if err != nil {
			return err
		}
		if err := daemon.CheckReplay(&cfg, args[0]); err != nil {
			return err
		}
		var done daemon.Replayed
		err = flags.read(cmd, args[0], func(in *pipeline.Input) error {
			log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			done, err = daemon.Replay(cmd.Context(), cfg, in, *rate, flags.Notes, log)
			return err
		})
		if err != nil {
			return err
		}
		flags.Notes.Add("traces not shifted for having no RTT estimate", int(done.Exit-done.Entry))
		cli.Summarize(cmd, flags.Notes, "stored %s and %s, and published %s", cli.Plural(done.Exit, "exit trace"),
			cli.Plural(done.Entry, "shifted trace"), cli.Plural(done.Messages, "message"))
		return nil
	}
	return cmd
}
