package crawl

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"time"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/lab/internal/marking"
	"github.com/cellshift/cellshift/torctl"
)

// Limits on a Plan.
const (
	MaxLoads    = 10_000_000 // its visits times its instances
	MaxParallel = 64
)

// A Plan says what to load, and in which order.
type Plan struct {
	Visits    []Visit
	Instances int    // loads of each Visit
	Batches   int    // parts of the crawl, each shuffled, that share the instances evenly
	Seed      uint64 // decides the order

	Parallel   int           // browsers that load at once; 0 means 1
	Pause      time.Duration // between the loads of one browser; each is drawn from this to twice this
	Attempts   int           // the most for one instance, over all runs
	RetryPause time.Duration // after a page that is too small

	// Numbered adds "#" and the load's line in the log to the label that the
	// exit gets, so that each trace can be matched with its outcome.
	Numbered bool
	Force    bool // start again, in place of resuming

	// Exit, if it has a name, ends the crawl at the first load that it has no trace
	// of. A resumed crawl repeats such loads.
	Exit Exit

	// These are called one at a time, and may be nil.
	Progress func(done, total int) // after each instance
	Loaded   func(Entry)           // after each load
}

// A job is one instance of a Visit.
type job struct{ visit, instance int }

// order lists the jobs batch by batch.
func (p Plan) order() []job {
	rng := rand.New(rand.NewPCG(p.Seed, 0))
	batches := min(p.Batches, p.Instances)
	var jobs []job
	for b := range batches {
		start := len(jobs)
		for instance := b * p.Instances / batches; instance < (b+1)*p.Instances/batches; instance++ {
			for visit := range p.Visits {
				jobs = append(jobs, job{visit, instance})
			}
		}
		batch := jobs[start:]
		rng.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
	}
	return jobs
}

// CheckParallel returns an error if Parallel is out of range, or conflicts with another option.
func (p Plan) CheckParallel(config Config) error {
	switch {
	case p.Parallel < 0 || p.Parallel > MaxParallel:
		return option.Errorf("{parallel} is %d; the limit is %d", p.Parallel, MaxParallel)
	case p.Parallel <= 1:
		return nil
	case config.Capture:
		return option.Errorf("{parallel} can't be combined with {capture}: the loads share a connection to the guard")
	case config.Conflux:
		return option.Errorf("{parallel} can't be combined with {conflux}: tor would move streams between the loads' sets")
	case p.Numbered:
		return option.Errorf("{parallel} can't be combined with {numbered}: a load's line in the log is known only when it ends")
	}
	return nil
}

func (p Plan) check(config Config) error {
	if p.Instances > MaxLoads/max(1, len(p.Visits)) {
		return fmt.Errorf("%d instances of %d lines are over the limit of %d loads", p.Instances, len(p.Visits), MaxLoads)
	}
	if err := p.CheckParallel(config); err != nil || config.Token == "" {
		return err
	}
	onionCount := 0
	for i, visit := range p.Visits {
		// As a host, it would go to the exit's DNS resolver.
		if marking.IsSecret(visit.URL+" "+visit.Label+" "+visit.Keys, config.Token) {
			return fmt.Errorf("item %d of the list holds the token or a marker; take it out, as the crawl marks each load itself", i+1)
		}
		if u, err := url.Parse(visit.URL); err == nil && marking.IsOnion(u.Hostname()) {
			onionCount++
		}
		if p.Numbered {
			visit.Label = formatNumberedLabel(visit.Label, MaxLoads)
		}
		if _, err := torctl.MarkerHost(visit.Label, config.Token); err != nil {
			return err
		}
	}
	if onionCount > 0 && onionCount == len(p.Visits) {
		return fmt.Errorf("no line of the list can be marked, as %w; crawl it without a token", marking.ErrOnion)
	}
	return nil
}

func formatNumberedLabel(label string, line int) string { return fmt.Sprint(label, "#", line) }
