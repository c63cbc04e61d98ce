// Package lab records the same circuits at the exit and at the guard of a
// private Tor network, so that shifted traces can be held against the truth.
// It loads made-up sites through real tor while the daemon records both ends.
package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

// Limits on a Config.
const (
	MaxLoads    = 1_000_000
	MaxSites    = 10_000
	MaxParallel = 32
)

// Config describes a run. Start from DefaultConfig.
type Config struct {
	Loads    int    // pages to load, each on a fresh circuit
	Sites    int    // sites to make up; the loads take them in turn
	Parallel int    // loads at a time; if 0, as many as the CPU has room for
	Seed     uint64 // decides each load's delays and variation
	SiteSeed uint64 // decides the sites, the keywords and their results

	Network     string   // Steady, which is the default, or Busy; the rest of this group needs Busy
	Competition float64  // multiplies the competing downloads; 0 is 1
	Without     []string // Ingredients to leave out

	Browser      bool   // load with Chromium, and mark each circuit; the rest of this group needs it
	Chromium     string // the browser; if empty, the installed one
	Firefox      bool   // load with Firefox in its place
	FirefoxPath  string // that browser, or a Tor Browser's directory; if empty, the installed one
	NoJavaScript bool   // run no page's scripts
	Capture      bool   // save each load between the client and its guard
	Keywords     int    // if above 0, the loads take so many keywords in turn, in place of sites
	Background   int    // further loads, each of a keyword of its own
	Typed        bool   // type each keyword into the search box

	Conflux    bool // split each load over two legs
	Legacy     bool // use fixed windows in place of congestion control
	Optimistic bool // send a stream's first data without waiting for CONNECTED

	Tor  string      // the patched tor; if empty, the one in the user's cache, built if need be
	Job  *output.Job // makes the output; may be nil
	NATS Live

	Log    io.Writer // gets a line for each stage; may be nil
	Loaded func()    // called after each load, from any goroutine; may be nil
}

// DefaultConfig returns a run that takes about half a minute.
func DefaultConfig() Config { return Config{Loads: 60, Sites: 12, Seed: 1, SiteSeed: 1} }

// Total returns the number of loads, with the background.
func (c Config) Total() int { return c.Loads + c.Background }

// Check reports a setting that is out of range or conflicts with another.
func (c Config) Check() error {
	for _, s := range []struct {
		name               string
		value, least, most int
	}{
		{"loads", c.Loads, 1, MaxLoads}, {"sites", c.Sites, 1, MaxSites}, {"parallel", c.Parallel, 0, MaxParallel},
		{"keywords", c.Keywords, 0, MaxSites}, {"background", c.Background, 0, MaxLoads},
	} {
		if s.value < s.least || s.value > s.most {
			return fmt.Errorf("%s must be from %d to %d, not %d", s.name, s.least, s.most, s.value)
		}
	}
	switch {
	case !c.Browser && (c.Keywords > 0 || c.Capture || c.Chromium != "" || c.Firefox || c.NoJavaScript):
		return option.Errorf("keywords, capture, chromium and no-javascript need {browser}")
	case c.Keywords == 0 && (c.Background > 0 || c.Typed):
		return option.Errorf("background and typed need {keywords}")
	}
	if c.Conflux && c.Legacy {
		return errors.New("conflux needs congestion control, so it can't be combined with legacy")
	}
	return c.checkNetwork()
}

// Each use of the seed has its own range of streams, so that one setting
// doesn't change the draws for another.
const (
	siteStreams = iota << 32
	delayStreams
	visitStreams
	competingStreams
)

func draws(seed, streams uint64, i int) *rand.Rand {
	return rand.New(rand.NewPCG(seed, streams+uint64(i)))
}

// Run writes three directories of shards under out, paired by id: exit, entry
// (shifted by the daemon) and truth (seen at the guard). They appear only if
// the run succeeds. No process outlives it.
func Run(ctx context.Context, out string, config Config) (*Report, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	return intoFolder(ctx, out, config, run)
}

// intoFolder finds what a run needs, and gives fill a directory that becomes out if it succeeds.
func intoFolder[R any](ctx context.Context, out string, config Config, fill func(context.Context, string, Config) (*R, error)) (*R, error) {
	config.Log = cmp.Or(config.Log, io.Discard)
	if config.Browser {
		if _, err := config.browser().Find(); err != nil {
			return nil, err
		}
	}
	if err := config.NATS.check(ctx); err != nil {
		return nil, err
	}
	dir, err := config.Job.CreateDir(out, output.Lab)
	if err != nil {
		return nil, err
	}
	defer dir.Abort()
	if config.Tor == "" {
		bin, err := torbuild.Cached(ctx, config.Log)
		if err != nil {
			return nil, err
		}
		config.Tor = filepath.Join(bin, "tor")
	}
	report, err := fill(ctx, dir.Path, config)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return report, dir.Commit()
}

func run(ctx context.Context, out string, config Config) (report *Report, err error) {
	targets, err := config.targets()
	if err != nil {
		return nil, err
	}
	loads := &loader{config: config, targets: targets, out: out}
	err = loads.onNetwork(ctx, config.layout(), func(recorded *recording) error {
		report, err = recorded.write(ctx, config.Job, out, loads.labels)
		if err != nil {
			return err
		}
		report.Loads, report.Retried = len(loads.labels), loads.retried
		report.Conditions = loads.conditions
		report.Unpublished = slices.ContainsFunc(recorded.daemons, behind)
		return nil
	})
	return report, err
}

// onNetwork starts a network, makes the loads on it, and hands the recording to keep before the network ends.
func (l *loader) onNetwork(ctx context.Context, layout torlab.Config, keep func(*recording) error) (err error) {
	fmt.Fprintf(l.config.Log, "starting a private Tor network of %d nodes\n", len(layout.Nodes))
	network, err := torlab.Start(ctx, layout)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, network.Close()) }()

	l.network, l.labels = network, map[string]string{}
	defer l.stopServers()
	recorded, err := record(ctx, network, l.config, l.run)
	if err != nil {
		return err
	}
	return keep(recorded)
}
