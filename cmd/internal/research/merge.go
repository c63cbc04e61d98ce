package research

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/pipeline"
)

func mergeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "merge OUT IN...",
		Short: "Join several sets of traces, in any formats, into one",
		Long: `Write the traces of each IN to OUT, in order. OUT comes first. A trace with the
id and the content of an earlier one is dropped and counted. The same id with
other content is an error.`,
		Example: `  cellshift merge all.hdf5 week1.hdf5 week2.hdf5
  cellshift merge fleet relay1/entry relay2/entry extra.jsonl`,
		Args: func(cmd *cobra.Command, args []string) error { return cli.ExactArgs(max(len(args), 2))(cmd, args) },
	}
	flags := transformFlags(cmd)
	cli.DeclareArgs(cmd, cli.Output, cli.Traces)
	addTuningFlags(cmd, "rw-slice-len")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		out, inputs := args[0], args[1:]
		if flags.Stream.Follow || flags.Stream.Durable != "" {
			return cli.Usagef("merge reads each stream once to its present end, so it takes no --follow or --durable; use convert")
		}
		if first := slices.Index(inputs, pipeline.Stdio); first >= 0 && slices.Contains(inputs[first+1:], pipeline.Stdio) {
			return cli.Usagef("only one IN can be standard input")
		}

		// The inputs may differ in format, so --from applies only to those whose content doesn't tell.
		var sources []pipeline.Source
		for _, name := range inputs {
			sources = append(sources, flags.second().source(cmd, name))
		}
		counts, err := pipeline.Merge(cmd.Context(), sources, flags.destination(out))
		if err != nil {
			return err
		}
		flags.summarize(cmd, counts)
		return nil
	}
	return cmd
}
