package research

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// A choice is a flag that takes one of a few words, in any letter case.
type choice struct {
	value   *string
	allowed []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "NAME" }

func (c choice) Set(word string) error {
	i := slices.IndexFunc(c.allowed, func(name string) bool { return strings.EqualFold(name, word) })
	if i < 0 {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = c.allowed[i]
	return nil
}

func choiceFlag(cmd *cobra.Command, value *string, name, usage string, allowed ...string) {
	cmd.Flags().Var(choice{value, allowed}, name, usage+": "+strings.Join(allowed, ", "))
	// It fails only for a flag that doesn't exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

// reading holds the flags of every command that reads traces.
type reading struct {
	pipeline.ReadOptions
}

func readFlags(cmd *cobra.Command) *reading {
	r := &reading{pipeline.ReadOptions{Notes: &trace.Notes{}}}
	choiceFlag(cmd, &r.Format, "from", "the input's format, where its content doesn't tell", pipeline.FormatNames()...)
	filterFlags(cmd, &r.Filter)
	captureFlags(cmd, &r.Capture)
	arraysFlag(cmd, &r.Arrays)
	streamFlags(cmd, &r.Stream)
	identityFlag(cmd, &r.IdentityFiles)
	beforeRun(cmd, func([]string) error {
		r.Job = cli.JobOf(cmd)
		return nil
	})
	r.addParentsFlag(cmd)
	return r
}

func identityFlag(cmd *cobra.Command, files *[]string) {
	cmd.Flags().StringArrayVar(files, "identity", nil, "open a study's sealed traces with the secret key in this `FILE`")
	cli.DeclareFlags(cmd, cli.Secret, "identity")
}

// source returns the input of that name, with progress shown for each pass over it.
func (r *reading) source(cmd *cobra.Command, name string) pipeline.Source {
	watch := func(in *pipeline.Input) func() { return cli.ShowProgress(cmd.Name(), in.Progress) }
	return pipeline.Source{Name: name, Options: r.ReadOptions, Watch: watch}
}

// read makes one pass over an input.
func (r *reading) read(cmd *cobra.Command, name string, use func(*pipeline.Input) error) error {
	return r.source(cmd, name).Read(cmd.Context(), use)
}

// transforming holds the flags of every command that reads traces and writes traces.
type transforming struct {
	*reading
	write     pipeline.WriteOptions
	fromBegin *bool // nil unless --from-begin is given
}

func transformFlags(cmd *cobra.Command) *transforming {
	t := &transforming{reading: readFlags(cmd)}
	t.write.Notes = t.Notes
	choiceFlag(cmd, &t.write.Format, "to", "the output's format, where its ending doesn't tell", pipeline.OutputFormatNames()...)
	cli.ForceFlag(cmd)
	beforeRun(cmd, func([]string) error {
		t.write.Job = cli.JobOf(cmd)
		return nil
	})
	npzFlags(cmd, &t.write.NPZ)
	workerFlags(cmd, &t.Stream, &t.write.Stream)
	// A shift takes RTTs from the set-up too, so it is the output that is trimmed.
	setOptionalFromBegin(cmd, &t.fromBegin, " (the default for npz, Wang and Maybenot output)")
	return t
}

func (t *transforming) destination(name string) pipeline.Destination {
	return pipeline.Destination{Name: name, Options: t.write, FromBegin: t.fromBegin}
}

// transform runs a stage from the input named in to the output named out, and
// prints the summary.
func (t *transforming) transform(cmd *cobra.Command, in, out string, newStage func() pipeline.Stage) error {
	counts, err := pipeline.Transform(cmd.Context(), t.source(cmd, in), t.destination(out), newStage)
	if err != nil {
		return err
	}
	t.summarize(cmd, counts)
	return nil
}

func (t *transforming) summarize(cmd *cobra.Command, counts pipeline.Counts) {
	cli.Summarize(cmd, t.Notes, "read %s, wrote %s (%s)",
		cli.Plural(counts.TracesIn, "trace"), cli.Plural(counts.TracesOut, "trace"), cli.Plural(counts.CellsOut, "cell"))
}

// second returns the flags for a second input that is filtered like the first.
func (r *reading) second() *reading {
	other := *r
	other.ReadOptions = r.Second()
	return &other
}

// another returns the flags for a second input that is read whole.
func (r *reading) another() *reading {
	other := *r.second()
	other.Filter = pipeline.Filter{}
	return &other
}
