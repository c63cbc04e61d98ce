package relay

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/trace"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor --config FILE",
		Short: "Check a daemon's set-up, and print the fix for each failure",
		Long: `Check the config, tor's socket, cookie, patch and mode, the shard directories and
their disk, the NATS stream, the daemon and its service. Nothing is changed and
no event is asked for, so this is safe while the daemon runs.

Traces that were lost fail this check and the daemon's health check for a time,
and are reported until --acknowledge clears them.

Run by root on a config in /etc/cellshift, it checks with the user and groups
of that config's systemd unit. Otherwise, run it as the daemon's user.

The exit status is 1 if a check fails. Warnings leave it 0.`,
		Example: `  sudo cellshift doctor --config /etc/cellshift/cellshift.toml
  sudo cellshift doctor --config /etc/cellshift/cellshift.toml --acknowledge
  cellshift doctor --config cellshift.toml --movable | rsync -pt --fsync --remove-source-files --files-from=- / /archive`,
		Args: cli.ExactArgs(0),
	}
	path, show := configFlag(cmd), cli.ReportFlag(cmd)
	var options doctor.Options
	cmd.Flags().DurationVar(&options.Wait, "wait", doctor.DefaultWait,
		"give a tor or a daemon that has just started this `TIME` to answer")
	cmd.Flags().BoolVar(&options.Acknowledge, "acknowledge", false, "clear the losses that are reported")
	movable := cmd.Flags().Bool("movable", false, "check nothing, and list the shards that are safe to move away")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *path == "" {
			return errNoConfig
		}
		if *movable {
			if options.Acknowledge || cmd.Flags().Changed("json") {
				return cli.Usagef("--movable prints only a list of paths, so it takes neither --acknowledge nor --json")
			}
			return listMovable(cmd, *path)
		}
		return runDoctor(cmd, options, *path, func(d *doctor.Diagnosis) error { return show(d) })
	}
	return cmd
}

func runDoctor(cmd *cobra.Command, options doctor.Options, path string, show func(*doctor.Diagnosis) error) error {
	diagnosis := options.Diagnose(cmd.Context(), path)
	if err := cmd.Context().Err(); err != nil {
		return err
	}
	if err := show(diagnosis); err != nil {
		return err
	}
	if diagnosis.Failures > 0 {
		return fmt.Errorf("%s failed", cli.Plural(int64(diagnosis.Failures), "check"))
	}
	cli.Summarize(cmd, new(trace.Notes), "no check failed, %s", cli.Plural(int64(diagnosis.Warnings), "warning"))
	return nil
}

func listMovable(cmd *cobra.Command, configPath string) error {
	cfg, err := config.Load(configPath)
	if err != nil {
		return err
	}
	paths, err := doctor.ListMovable(cmd.Context(), &cfg)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), path); err != nil {
			return err
		}
	}
	cli.Summarize(cmd, new(trace.Notes), "listed %s", cli.Plural(int64(len(paths)), "shard"))
	return nil
}
