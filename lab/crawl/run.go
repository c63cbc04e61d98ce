package crawl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/lab/internal/marking"
	"github.com/cellshift/cellshift/torctl"
)

// maxUncountedLoads bounds, for one instance in one run, the loads that count as no attempt.
const maxUncountedLoads = 5

// Run carries out a plan, and writes its log, captures and screenshots to the
// directory out. If that holds an earlier run, it loads only what is still missing.
func Run(ctx context.Context, out string, config Config, plan Plan) (_ *Report, err error) {
	if err := plan.check(config); err != nil {
		return nil, err
	}
	watcher, err := plan.Exit.watch(ctx)
	if err != nil {
		return nil, err
	}
	defer watcher.close()
	log, err := openJournal(out)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	r := &runner{Plan: plan, out: out, log: log, watcher: watcher, history: map[job]jobState{}}
	if !plan.Force {
		if err := r.resume(ctx); err != nil {
			return nil, err
		}
	}
	crawler, err := Open(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, crawler.Close()) }()
	if plan.Force {
		if err := log.clear(); err != nil {
			return nil, err
		}
	}
	if err := output.JobOf(ctx).MarkRecording(out); err != nil {
		return nil, err
	}
	return r.run(ctx, crawler)
}

// A jobState sums up the loads of one instance.
type jobState struct {
	attempts  int
	succeeded bool
}

type runner struct {
	Plan
	out     string
	watcher *watcher
	history map[job]jobState // of earlier runs

	mu        sync.Mutex
	log       *journal
	lineCount int // in the log
	doneCount int // instances
	report    Report
}

// resume reads the log. If the exit's traces can be read, they decide which marked loads succeeded.
func (r *runner) resume(ctx context.Context) error {
	untraced, err := r.Exit.findUntraced(ctx, r.log.entries)
	if err != nil {
		return err
	}
	visitIndex := map[string]int{}
	for i, visit := range r.Visits {
		visitIndex[visit.Label] = i
	}
	r.lineCount = len(r.log.entries)
	for n := range r.log.entries {
		e := &r.log.entries[n]
		outcome := e.Outcome
		if untraced[e] {
			outcome = Unrecorded
		} else if outcome == Unrecorded && e.Marked != "" && r.Exit.Name != "" {
			outcome = OK // its trace came late
		}
		i, listed := visitIndex[e.Label]
		if !listed || !countsAsAttempt(outcome) {
			continue
		}
		if e.URL == r.Visits[i].URL {
			j := job{i, e.Instance}
			r.history[j] = jobState{attempts: r.history[j].attempts + 1, succeeded: r.history[j].succeeded || outcome == OK}
		} else if outcome == OK {
			return option.Errorf("in %s the label %q stands for %s, not %s; choose another directory, or use {force} to start again",
				r.out, e.Label, e.URL, r.Visits[i].URL)
		}
	}
	return nil
}

func (r *runner) run(ctx context.Context, first *Crawler) (*Report, error) {
	jobs := r.order()
	r.report = Report{Planned: len(jobs), Loads: map[Outcome]int{}}
	queue := make(chan job)
	group, ctx := errgroup.WithContext(ctx)
	for i := range max(1, r.Parallel) {
		w := &worker{runner: r, crawler: first}
		if i > 0 {
			w.crawler = first.newSibling()
		}
		group.Go(func() error { return errors.Join(w.runJobs(ctx, queue), w.crawler.closeBrowser()) })
	}
	group.Go(func() error {
		defer close(queue)
		for _, j := range jobs {
			select {
			case queue <- j:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return &r.report, nil
}

func (r *runner) finishJob(j job, state jobState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.history[j].succeeded {
		r.report.Resumed++
	}
	if state.succeeded {
		r.report.Succeeded++
	}
	r.doneCount++
	if r.Progress != nil {
		r.Progress(r.doneCount, r.report.Planned)
	}
}

// A worker runs jobs in one browser.
type worker struct {
	*runner
	crawler *Crawler
	pause   time.Duration // before its next load
}

func (w *worker) runJobs(ctx context.Context, queue <-chan job) error {
	for j := range queue {
		state, err := w.runJob(ctx, j)
		if err != nil {
			return err
		}
		w.finishJob(j, state)
	}
	return nil
}

func (w *worker) runJob(ctx context.Context, j job) (jobState, error) {
	state, uncountedLoads := w.history[j], 0
	for !state.succeeded && state.attempts < w.Attempts && uncountedLoads < maxUncountedLoads {
		outcome, err := w.runLoad(ctx, j, state.attempts+1)
		if err != nil {
			return state, err
		}
		if !countsAsAttempt(outcome) {
			uncountedLoads++
			continue
		}
		state = jobState{attempts: state.attempts + 1, succeeded: outcome == OK}
		if outcome != Small {
			break // other failures would most likely repeat, so they wait for the next run
		}
		w.pause = w.RetryPause
	}
	return state, nil
}

// runLoad makes and logs one load. An error ends the crawl.
func (w *worker) runLoad(ctx context.Context, j job, attempt int) (Outcome, error) {
	if err := marking.Sleep(ctx, w.pause); err != nil {
		return "", err
	}
	visit := w.Visits[j.visit]
	e := newEntry(time.Now(), visit.Label, visit.URL)
	e.Instance, e.Attempt = j.instance, attempt
	if w.Numbered { // there is only one worker
		// The exit is about to get this line's number, so a kill must not free it.
		visit.Label, e.Outcome = formatNumberedLabel(visit.Label, w.lineCount+1), Interrupted
		if err := w.log.reserve(e); err != nil {
			return "", err
		}
	}
	visit.ID = loadlog.NewID(visit.Label, torctl.MaxMarkerLabel)
	pending := w.watcher.expect(visit.Label, visit.ID)
	defer pending.cancel()

	result, fatal := w.crawler.Load(ctx, visit)
	if result.Outcome == "" {
		return "", fatal
	}
	e.Result, w.pause = result.Result, 0
	if !result.Start.IsZero() {
		e.Time, e.Seconds = roundLogTime(result.Start), secondsSince(result.Start)
		w.pause = w.Pause + rand.N(w.Pause+1)
	}
	if fatal == nil {
		w.crawler.Flush(ctx)
		fatal = pending.confirm(ctx, &e)
	}
	logErr := w.logLoad(&e, result)
	return e.Outcome, errors.Join(fatal, logErr)
}

// logLoad saves a load's files, and then its line.
func (r *runner) logLoad(e *Entry, result Result) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lineCount++
	var captureErr, screenshotErr error
	if e.Outcome == OK && result.Pcap != nil {
		captureErr = r.saveCapture(e, result.Pcap)
	}
	if result.Screenshot != nil {
		e.Screenshot, screenshotErr = saveScreenshot(r.out, e.Label, r.lineCount, result.Screenshot)
	}
	r.report.add(e)
	if r.Loaded != nil {
		r.Loaded(*e)
	}
	return cmp.Or(r.log.add(*e), captureErr, screenshotErr)
}

func (r *runner) saveCapture(e *Entry, pcap []byte) error {
	// A load that is repeated for lack of a trace replaces its capture, so that the two stay a pair.
	err := r.log.removeCapture(e.Label, e.Instance)
	var name string
	if err == nil {
		name, err = capture.Save(r.out, e.Label, e.Instance, pcap)
	}
	if err != nil {
		e.Outcome, e.Reason = Interrupted, err.Error()
		return fmt.Errorf("saving a capture: %w", err)
	}
	e.Capture, e.CaptureSHA256 = name, digest(pcap)
	return nil
}

func newEntry(start time.Time, label, url string) Entry {
	return Entry{Time: roundLogTime(start), Label: label, URL: url}
}

func roundLogTime(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

func secondsSince(start time.Time) float64 { return float64(time.Since(start).Milliseconds()) / 1000 }
