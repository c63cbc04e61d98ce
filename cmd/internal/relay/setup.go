package relay

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift"
	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/relaysetup"
)

func setupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Set a Debian relay up to record, and to keep its tor updated",
		Long: `As root, on a Debian exit relay: build the patched tor and put it in place, make
the token, turn consent mode on, restart tor, start the daemon, and run doctor.
The changes are listed first. Only what is missing is done, so it is safe to
repeat. A program from "go install" first installs itself as a package.

The torrc is not edited. The options for recording are in
/etc/cellshift/default.torrc, or NAME.torrc, and only the patched tor gets them.

From then on, apt has the patched tor rebuilt before it updates tor. If that
fails, the relay runs the stock tor with recording off.

--undo takes the set-up away again. Traces and the package stay.`,
		Example: `  sudo cellshift setup
  sudo cellshift setup --instance second --dry-run
  sudo cellshift setup --undo`,
		Args: cli.ExactArgs(0),
	}
	name := cmd.Flags().String("instance", string(relaysetup.Default), "set up tor@`NAME`")
	undo := cmd.Flags().Bool("undo", false, "stop recording, and put the stock tor back unless another instance records")
	dryRun := cmd.Flags().Bool("dry-run", false, "only list the changes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		instance, err := relaysetup.ParseInstance(*name)
		if err != nil {
			return cli.Usagef("--instance: %w", err)
		}
		host, err := relaysetup.NewHost(os.Stderr)
		if err != nil {
			return err
		}
		host.Program, err = describeProgram(cmd.Root().Name())
		if err != nil {
			return err
		}
		if os.Geteuid() != 0 {
			// sudo has a PATH of its own, which lacks the directory that `go install` fills.
			return fmt.Errorf("setup needs root; run it with sudo, as `sudo %s %s`", host.Program.Path, strings.Join(os.Args[1:], " "))
		}
		makePlan := host.PlanSetup
		if *undo {
			makePlan = host.PlanUndo
		}
		plan, err := makePlan(ctx, instance)
		if err != nil {
			return err
		}
		if err := plan.WriteText(os.Stdout); err != nil || *dryRun {
			return err
		}
		if err := plan.Apply(ctx); err != nil {
			return err
		}
		if *undo {
			fmt.Fprintf(os.Stderr, "setup: tor@%s is not recorded\n", instance)
			return nil
		}
		show := func(d *doctor.Diagnosis) error { return d.WriteText(os.Stdout) }
		return runDoctor(cmd, doctor.Options{Wait: doctor.DefaultWait, LossesAsWarnings: true}, instance.ConfigPath(), show)
	}
	return cmd
}

// describeProgram numbers a build that has no release by its date, as packaging/build-deb does a commit that has no tag.
func describeProgram(name string) (relaysetup.Program, error) {
	path, err := os.Executable()
	if err != nil {
		return relaysetup.Program{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return relaysetup.Program{}, err
	}
	dated := info.ModTime().UTC().Format("0~20060102.150405")
	return relaysetup.Program{Name: name, Path: path, Version: cmp.Or(cli.Release, dated), Files: cellshift.PackageFiles}, nil
}
