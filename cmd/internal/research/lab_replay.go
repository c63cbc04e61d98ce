package research

import (
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/lab"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// madeUpLoadFlags shape the loads that a replay's input takes the place of.
var madeUpLoadFlags = []string{
	"loads", "sites", "site-seed", "browser", "chromium", "no-javascript", "capture", "keywords", "background", "typed",
}

// replaying holds the flags of lab --replay.
type replaying struct {
	lab.Replay
}

func replayFlags(cmd *cobra.Command) *replaying {
	r, flags := &replaying{}, cmd.Flags()
	flags.StringVar(&r.In.Name, "replay", "", "play the exit traces of `IN` through the network, in place of sites (Retracer)")
	var others []string
	flags.VisitAll(func(flag *pflag.Flag) { others = append(others, flag.Name) })

	flags.IntVar(&r.Copies, "copies", 1, "replay each trace `N` times; on the busy network, among more competition each time")
	read := &r.In.Options
	read.Notes = new(trace.Notes)
	choiceFlag(cmd, &read.Format, "from", "the input's format, where its content doesn't tell", pipeline.FormatNames()...)
	filterFlags(cmd, &read.Filter)
	arraysFlag(cmd, &read.Arrays)
	identityFlag(cmd, &read.IdentityFiles)

	cli.DeclareFlags(cmd, cli.Traces, "replay")
	beforeRun(cmd, func([]string) (err error) {
		if flags.Changed("replay") && !r.wanted() {
			return cli.Usagef("--replay needs the name of the traces to play")
		}
		flags.Visit(func(flag *pflag.Flag) {
			switch {
			case r.wanted() && slices.Contains(madeUpLoadFlags, flag.Name):
				err = cli.Usagef("--replay plays the traces of IN in place of made-up loads, so it takes no --%s", flag.Name)
			case !r.wanted() && cmd.LocalFlags().Lookup(flag.Name) != nil && !slices.Contains(others, flag.Name):
				err = cli.Usagef("--%s needs --replay", flag.Name)
			}
		})
		return err
	})
	return r
}

func (r *replaying) wanted() bool { return r.In.Name != "" }

func (r *replaying) run(cmd *cobra.Command, out string, config lab.Config, show func(report) error) error {
	r.In.Options.Stream = pipeline.StreamOptions{Context: cmd.Context(), Auth: config.NATS.Auth}

	var played, planned atomic.Int64
	config.Loaded = func() { played.Add(1) }
	r.Planned = func(replays int) { planned.Store(int64(replays)) }
	stop := cli.ShowProgress("replaying", func() (done, total int64) {
		done = played.Load()
		if done > 0 { // until then, the log tells of the progress
			total = planned.Load()
		}
		return done, total
	})
	result, err := r.Run(cmd.Context(), out, config)
	stop()
	if err != nil {
		return err
	}

	warnIfSlowed(cmd, result.Conditions)
	notes := r.In.Options.Notes
	notes.Add("failed attempts left out", result.Retried)
	defer cli.Summarize(cmd, notes, "read %s, wrote %s to %s",
		cli.Plural(int64(result.Traces), "trace"), cli.Plural(int64(result.Replays), "replay"), out)
	return show(result)
}
