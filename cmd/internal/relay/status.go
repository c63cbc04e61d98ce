package relay

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/trace"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether each daemon on this machine is recording, and what it recorded today",
		Long: `Ask each running daemon whether it is recording, and if not why; how many traces
it stored in the last hour and day; and about its backlog, its disk and its
losses. An instance in /etc/cellshift that has stopped is listed too.

A daemon answers only root and its own user. The exit status is 1 unless every
instance is healthy, by the same judgement as its health check.`,
		Example: `  sudo cellshift status
  cellshift status --config cellshift.toml --json`,
		Args: cli.ExactArgs(0),
	}
	path, show := cmd.Flags().StringP("config", "c", "", "report only on the instance of this TOML `FILE`"), cli.ReportFlag(cmd)
	cli.DeclareFlags(cmd, cli.File, "config")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		paths := []string{*path}
		if *path == "" {
			paths, _ = filepath.Glob(config.PackagedDir + "/*.toml") // the pattern is valid
		}
		summary := status.Summarize(cmd.Context(), paths, *path == "")
		if err := show(summary); err != nil {
			return err
		}
		count := len(summary.Instances)
		if count == 0 {
			return errors.New("no daemon is running, and " + config.PackagedDir + " has no config")
		}
		if unhealthy := slices.DeleteFunc(summary.Instances, func(r status.Report) bool { return r.Healthy }); len(unhealthy) > 0 {
			return fmt.Errorf("not healthy: %d of %s", len(unhealthy), cli.Plural(int64(count), "instance"))
		}
		cli.Summarize(cmd, new(trace.Notes), "%s, all healthy", cli.Plural(int64(count), "instance"))
		return nil
	}
	return cmd
}
