package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon/relaysetup"
)

// upkeepCommand is for the package's units and scripts, not for people.
func upkeepCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "upkeep STEP [INSTANCE]",
		Short:   "Do one step of keeping the patched tor updated, for systemd, apt or dpkg",
		Example: `  cellshift upkeep review`,
		Hidden:  true,
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := relaysetup.NewHost(os.Stderr)
			if err != nil {
				return err
			}
			return runUpkeepStep(cmd.Context(), host, args)
		},
	}
}

// errNoBuild gives the status 1, on which systemd skips the rest of a unit without failing it.
var errNoBuild = errors.New("no rebuild is due")

func runUpkeepStep(ctx context.Context, host *relaysetup.Host, args []string) error {
	switch step := args[0]; step {
	case "before-start", "before-reload":
		if len(args) != 2 {
			return cli.Usagef("%s needs an instance", step)
		}
		instance, err := relaysetup.ParseInstance(args[1])
		if err != nil {
			return err
		}
		if step == "before-reload" {
			return host.BeforeReload(instance)
		}
		return host.BeforeStart(ctx, instance)
	case "before-update":
		debs, err := io.ReadAll(os.Stdin) // apt writes one path a line
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, relaysetup.UpdateTimeout)
		defer cancel()
		return host.BeforeUpdate(ctx, strings.Split(string(debs), "\n"))
	case "review":
		return host.Review(ctx)
	case "retire":
		return host.RestoreStockTor(ctx)
	case "begin":
		proceed, err := host.BeginBuild(ctx)
		if !proceed {
			return errors.Join(err, errNoBuild)
		}
		if err != nil {
			_, _ = fmt.Fprintln(host.Log, err) // the new build may resolve it
		}
		return nil
	case "build":
		return host.Build(ctx)
	case "install":
		return host.StageBuild(ctx)
	case "finish":
		return host.FinishBuild(os.Getenv("SERVICE_RESULT"))
	}
	return cli.Usagef("unknown step %q", args[0])
}
