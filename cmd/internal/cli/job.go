package cli

import (
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/provenance"
)

// ForceFlag adds --force.
func ForceFlag(cmd *cobra.Command) {
	cmd.Flags().BoolP("force", "f", false, "replace an earlier output of cellshift")
	DeclareFlags(cmd, Unrecorded, "force")
}

// JobOf returns the job through which a running command makes every output.
func JobOf(cmd *cobra.Command) *output.Job { return output.JobOf(cmd.Context()) }

// startJob gives cmd its job, from the command line that has just been parsed.
func startJob(cmd *cobra.Command, args, commandLine []string) {
	force, _ := cmd.Flags().GetBool("force") // false for a command without the flag
	job := &output.Job{Force: force}
	job.Made = provenance.Record{Version: version(), Commit: commit(), Command: strings.Fields(cmd.CommandPath()), Seed: getSeed(cmd)}
	for i, arg := range args {
		if role := GetArgRole(cmd, i); role == Output {
			job.Made.Command = append(job.Made.Command, getArgName(cmd, i))
		} else {
			job.Made.Command = append(job.Made.Command, provenance.Redact(arg))
			recordInput(job, role, arg)
		}
	}

	// A flag that may be repeated, or that reads its file at once, doesn't keep what was typed.
	again := pflag.NewFlagSet("", pflag.ContinueOnError)
	again.AddFlagSet(cmd.Flags())
	_ = again.ParseAll(commandLine, func(flag *pflag.Flag, value string) error { // it has parsed once
		recordFlag(job, flag, value)
		return nil
	})

	job.Made = job.Made.Bounded()
	cmd.SetContext(output.WithJob(cmd.Context(), job))
}

// getArgName returns the placeholder that the usage line has for an argument, such as OUT.
func getArgName(cmd *cobra.Command, index int) string {
	words := strings.Fields(cmd.Use)
	return strings.Trim(words[min(index+1, len(words)-1)], "[]")
}

func getSeed(cmd *cobra.Command) *uint64 {
	flag := cmd.Flags().Lookup("seed")
	if flag == nil {
		return nil
	}
	seed, err := strconv.ParseUint(flag.Value.String(), 10, 64)
	if err != nil {
		return nil
	}
	return &seed
}

func recordFlag(job *output.Job, flag *pflag.Flag, value string) {
	word := "--" + flag.Name
	switch role := GetFlagRole(flag); {
	case role == Output || role == Unrecorded:
	case flag.NoOptDefVal != "" && value == flag.NoOptDefVal:
		job.Made.Command = append(job.Made.Command, word)
	case role == Secret:
		job.Made.Command = append(job.Made.Command, word, provenance.Withheld)
		job.Reads(value)
	case flag.NoOptDefVal != "":
		job.Made.Command = append(job.Made.Command, word+"="+provenance.Redact(value))
	default:
		job.Made.Command = append(job.Made.Command, word, provenance.Redact(value))
		recordInput(job, role, value)
	}
}

func recordInput(job *output.Job, role Role, path string) {
	switch {
	case role == Traces && path == "-":
		job.ReadsStdin()
		job.Made.Inputs = append(job.Made.Inputs, provenance.Input{Name: path})
	case role == Traces:
		job.ReadsTraces(path)
		job.Made.Inputs = append(job.Made.Inputs, provenance.Describe(path))
	case role == File:
		job.Reads(path)
		job.Made.Inputs = append(job.Made.Inputs, provenance.Describe(path))
	}
}
