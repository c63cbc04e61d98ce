package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/lab/internal/replay"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// ReplayModel is the Model of a replayed trace.
const ReplayModel = "retracer"

// Limits on a Replay.
const (
	MaxCopies = 100
	// MaxReplayParallel takes the place of MaxParallel, as replays mostly wait. Their nodes must fit in torlab.MaxNodes.
	MaxReplayParallel = 56
)

// What a Replay notes.
const (
	noteSilent = "traces left out for having no DATA cell to play"
	noteBlind  = "traces with no relay commands, so that every cell was played as DATA"
	noteCut    = "traces cut to the limit of 50,000 DATA cells or 10 minutes of play"
)

// A Replay plays exit traces through the lab's network, as Retracer does.
type Replay struct {
	In     pipeline.Source // its Notes count the traces that are left out or cut
	Copies int             // replays of each trace
	// Planned is told the number of replays before the first; it may be nil.
	Planned func(replays int)
}

// A ReplayReport says how closely the replays kept to their traces.
type ReplayReport struct {
	Traces  int `json:"traces"`   // that were read
	LeftOut int `json:"left_out"` // of them, for having nothing to play
	Replays int `json:"replays"`
	Retried int `json:"retried"` // attempts that failed, whose circuits are left out

	Cells int `json:"cells"` // that were played
	// Miscounted sums, over the replays, by how many DATA cells the exit's trace differs from what was played.
	Miscounted int `json:"miscounted"`

	// Conditions has the mean of the copies' competing rates, and the worst of their scheduler delays.
	Conditions
}

// WriteText prints the report for a person.
func (r *ReplayReport) WriteText(w io.Writer) error {
	_, err := fmt.Fprintf(w, "traces      %d\nleft out    %d\nreplays     %d\nDATA cells  %d\nmiscounted  %d\n",
		r.Traces, r.LeftOut, r.Replays, r.Cells, r.Miscounted)
	return err
}

// Check reports a setting that is out of range, or that a replay can't follow.
func (r Replay) Check(config Config) error {
	switch {
	case r.Copies < 1 || r.Copies > MaxCopies:
		return fmt.Errorf("copies must be from 1 to %d, not %d", MaxCopies, r.Copies)
	case config.Parallel > MaxReplayParallel:
		return fmt.Errorf("parallel must be at most %d, not %d", MaxReplayParallel, config.Parallel)
	case config.Browser || config.Conflux || config.Optimistic:
		return option.Errorf("a replay is one plain stream on one circuit, so it takes no {browser}, {conflux} or {optimistic}")
	case config.NATS.URL != "":
		// The daemon doesn't know whose traces it is recording.
		return option.Errorf("a replay is never published as it runs, so it takes no {nats}")
	}
	config.Parallel = min(config.Parallel, MaxParallel)
	return config.Check()
}

// Run writes two directories of shards under out: exit and truth, the replays as the
// exit and the guard saw them. The input takes the place of config's loads and
// sites. It is checked whole before a network is started.
func (r Replay) Run(ctx context.Context, out string, config Config) (*ReplayReport, error) {
	if err := r.Check(config); err != nil {
		return nil, err
	}
	// It is the job that keeps the output private once it has read a study's trace.
	config.Job = cmp.Or(config.Job, new(output.Job))
	r.In.Options.Job = config.Job
	return intoFolder(ctx, out, config, func(ctx context.Context, dir string, config Config) (*ReplayReport, error) {
		report := &ReplayReport{}
		return report, r.In.Twice(ctx, func(in pipeline.Source) error {
			if err := report.survey(ctx, in, r.In.Options.Notes); err != nil {
				return err
			}
			config.Loads = report.Traces - report.LeftOut
			return r.playAll(ctx, in.Unnoted(), dir, config, report)
		})
	})
}

// survey counts the traces, and refuses an input that can't be played.
func (r *ReplayReport) survey(ctx context.Context, in pipeline.Source, notes *trace.Notes) error {
	visit := func(t *trace.Trace) error {
		if err := replay.Check(t); err != nil {
			return err
		}
		r.Traces++
		script := replay.NewScript(t)
		if script == nil {
			r.LeftOut++
			return nil
		}
		if script.Blind {
			notes.Add(noteBlind, 1)
		}
		if script.Cut {
			notes.Add(noteCut, 1)
		}
		if r.Traces-r.LeftOut > MaxLoads {
			return fmt.Errorf("the input has more than the limit of %d traces to replay", MaxLoads)
		}
		return nil
	}
	if err := in.Read(ctx, func(in *pipeline.Input) error { return walk.Each(ctx, in, visit) }); err != nil {
		return err
	}
	if r.LeftOut == r.Traces {
		return fmt.Errorf("none of the input's %d traces has a DATA cell to play", r.Traces)
	}
	notes.Add(noteSilent, r.LeftOut)
	return nil
}

// playAll makes one pass over the input for each copy, each on a network of its own.
func (r Replay) playAll(ctx context.Context, in pipeline.Source, dir string, config Config, report *ReplayReport) error {
	if r.Planned != nil {
		r.Planned(config.Loads * r.Copies)
	}
	exit, err := pipeline.Create(filepath.Join(dir, "exit"), pipeline.WriteOptions{Job: config.Job})
	if err != nil {
		return err
	}
	defer exit.Abort()
	truth, err := pipeline.Create(filepath.Join(dir, "truth"), pipeline.WriteOptions{Job: config.Job})
	if err != nil {
		return err
	}
	defer truth.Abort()

	in.Watch = nil // a pass goes at the pace of the loads, which have their own progress
	for k := range r.Copies {
		p := &pass{config: r.configOf(k, config), copy: k, seed: config.Seed, exit: exit, truth: truth, report: report}
		if err := in.Read(ctx, func(in *pipeline.Input) error { return p.run(ctx, in) }); err != nil {
			return err
		}
		report.CompetingRate += p.met.CompetingRate / float64(r.Copies)
		report.SchedulerDelay = max(report.SchedulerDelay, p.met.SchedulerDelay)
	}
	return errors.Join(exit.Close(), truth.Close())
}

// configOf returns the settings of the k-th copy, which has paths of its own.
// The copies' competition rises in even steps, around the configured one.
func (r Replay) configOf(k int, config Config) Config {
	if config.has(Downloads) {
		config.Competition = min(config.competition()*2*float64(k+1)/float64(r.Copies+1), MaxCompetition)
	}
	if k > 0 {
		config.Seed = draws(config.Seed, copyStreams, k).Uint64()
	}
	return config
}

// copyStreams is apart from the ranges that a run's own draws take.
const copyStreams = 1 << 48

// steadyReplayClients is the clients for each core, of which the limiter lets as many play as there is room for.
// The busy network keeps its default number, since its background traffic grows with it.
const steadyReplayClients = 24

// replayLayout has the relays record all of the longest replay, with its SENDMEs.
func (c Config) replayLayout() torlab.Config {
	if c.Parallel == 0 && c.Network != Busy {
		c.Parallel = min(steadyReplayClients*runtime.GOMAXPROCS(0), MaxReplayParallel)
	}
	layout := c.layout()
	for i := range layout.Nodes {
		node := &layout.Nodes[i]
		if node.Role == torlab.Exit || node.Role == torlab.Guard {
			node.Torrc = append(node.Torrc, fmt.Sprint("CellTraceMaxCells ", 2*replay.MaxCells))
		}
	}
	return layout
}
