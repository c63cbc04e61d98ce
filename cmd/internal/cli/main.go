// Package cli holds what the programs cellshift and cellshift-relay share: the
// root command, exit statuses, signals, reports and the version.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/text"
)

// runRoot is replaced under the build tag "manual".
var runRoot = execute

// Main runs the command line, and exits with its status.
func Main(root *cobra.Command) {
	// Signals stay caught to the very end, so that a late one can't change the exit status.
	ctx, _ := NotifyContext(context.Background(), os.Interrupt, syscall.SIGHUP)
	os.Exit(runRoot(ctx, root))
}

// NotifyContext returns a context that ends on SIGTERM or on one of signals.
// A signal that the parent process had ignored, as nohup does SIGHUP, stays ignored.
func NotifyContext(parent context.Context, signals ...os.Signal) (context.Context, context.CancelFunc) {
	// Go never reports SIGTERM as inherited, and an empty list would stand for every signal.
	return signal.NotifyContext(parent, append(slices.DeleteFunc(slices.Clone(signals), signal.Ignored), syscall.SIGTERM)...)
}

// NewRoot completes root with the version, the global flags and commands, which the help lists in that order.
func NewRoot(root *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cobra.EnableCommandSorting = false
	root.Version = version()
	root.SilenceErrors = true
	root.SilenceUsage = true
	jobs := root.PersistentFlags().IntP("jobs", "j", 0, "use at most `N` cores (default all); results never depend on it")
	DeclareFlags(root, Unrecorded, "jobs")
	addLogLevelFlag(root)
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("jobs") && *jobs < 1 {
			return Usagef("--jobs must be 1 or more")
		}
		if *jobs > 0 {
			runtime.GOMAXPROCS(min(*jobs, runtime.NumCPU()))
		}
		startJob(cmd, args, os.Args[1:])
		return JobOf(cmd).CheckStdout()
	}
	root.AddCommand(commands...)
	return root
}

// A UsageError is a fault in the command line, which exits with status 2.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usagef formats a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// execute runs the command line and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	// Whatever fails before a command starts is a fault in the command line.
	started := false
	// A flag's file may be a pipe that sends nothing. Until a command starts, there is nothing to clean up.
	stopWatching := context.AfterFunc(ctx, func() {
		fmt.Fprintln(os.Stderr, root.Name()+": interrupted")
		os.Exit(1)
	})
	defer stopWatching()
	var mark func(*cobra.Command)
	mark = func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				stopWatching()
				return run(cmd, args)
			}
		}
		for _, sub := range cmd.Commands() {
			mark(sub)
		}
	}
	mark(root)

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !started || errors.As(err, new(UsageError)):
		fmt.Fprintf(os.Stderr, "%s: %v\nRun '%s --help' for usage.\n", root.Name(), printable(err), cmd.CommandPath())
		return 2
	case ctx.Err() != nil && (errors.Is(err, context.Cause(ctx)) || errors.Is(err, ctx.Err())):
		fmt.Fprintln(os.Stderr, root.Name()+": interrupted")
	default:
		fmt.Fprintf(os.Stderr, "%s: %v\n", root.Name(), printable(err))
	}
	return 1
}

// printable spells the options in an error as flags, and keeps the names and
// the data in it from steering the terminal.
func printable(err error) string {
	lines := strings.Split(option.Spell(err, "--"), "\n")
	for i, line := range lines {
		lines[i] = text.Printable(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}

// ExactArgs accepts as many arguments as the command's usage line names.
func ExactArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("expected %s, but got %s", cmd.UseLine(), Plural(int64(len(args)), "argument"))
		}
		return nil
	}
}
