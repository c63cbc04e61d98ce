package relay

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

func buildTorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build-tor DIR",
		Short: "Build the patched tor as DIR/bin/tor",
		Long: `Fetch the source of tor 0.4.9, apply the patch that reports cells to a
controller, and build DIR/bin/tor with Debian's paths, so that it can stand in
for /usr/bin/tor. The source comes from the origin of the installed tor package,
checked with that origin's key, or from Debian if none is installed.

This needs no root and takes a minute or two. If a package is missing, the error
has the command that installs it. It never builds an older tor than the one that
is installed.

The patched tor records nothing until its torrc sets CellTraceMode.`,
		Example: `  cellshift build-tor patched
  cellshift build-tor patched --source tor-0.4.9.11 --force`,
		Args: cli.ExactArgs(1),
	}
	opts := torbuild.Options{Log: os.Stderr}
	cmd.Flags().StringVar(&opts.Source, "source", "", "build a copy of the tor release unpacked in `TREE`, and fetch nothing")
	cli.ForceFlag(cmd)
	cli.DeclareArgs(cmd, cli.Output)
	cli.DeclareFlags(cmd, cli.File, "source")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		bin := filepath.Join(args[0], "bin")
		if err := checkTor(cli.JobOf(cmd), bin); err != nil {
			return err
		}
		built, err := os.MkdirTemp("", "cellshift-tor-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(built)
		if err := torbuild.Build(cmd.Context(), built, opts); err != nil {
			return err
		}

		if err := os.MkdirAll(bin, 0o755); err != nil {
			return err
		}
		for _, program := range torPrograms {
			if err := installProgram(cli.JobOf(cmd), filepath.Join(built, "bin", program), filepath.Join(bin, program)); err != nil {
				return err
			}
		}
		fmt.Fprintf(os.Stderr, "%s: built %s\n", cmd.Name(), text.Printable(filepath.Join(bin, "tor")))
		return nil
	}
	return cmd
}

var torPrograms = []string{"tor", "tor-gencert"}

// checkTor refuses, before the long build, to replace any tor but a patched one.
func checkTor(job *output.Job, bin string) error {
	if _, err := os.Stat(bin); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	patched := isPatched(filepath.Join(bin, "tor"))
	for _, program := range torPrograms {
		path := filepath.Join(bin, program)
		if patched {
			job.Recognize(path)
		}
		probe, err := job.Create(path)
		if err != nil {
			return err
		}
		probe.Abort()
	}
	return nil
}

// isPatched reports whether path is a program that has the patch's torrc option.
func isPatched(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	program, err := os.ReadFile(path)
	return err == nil && bytes.HasPrefix(program, []byte(elf.ELFMAG)) && bytes.Contains(program, []byte("CellTraceMode"))
}

func installProgram(job *output.Job, from, to string) error {
	program, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	f, err := job.Create(to)
	if err != nil {
		return err
	}
	defer f.Abort()
	if _, err := f.Write(program); err != nil {
		return err
	}
	f.MakeExecutable()
	return f.Commit()
}
