package research

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/lab"
	"github.com/cellshift/cellshift/trace"
)

func labCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lab OUT",
		Short: "Record traces on a private Tor network, with the guard's view as the truth",
		Long: `Start a private Tor network that can reach nothing else, load made-up sites
through it, and record each circuit at both ends. Write OUT/exit, OUT/entry
(shifted) and OUT/truth (seen at the guard), paired by id, and print how far the
first two are from the third. The first run builds the patched tor.`,
		Example: `  cellshift lab demo
  cellshift lab big --loads 1000 --sites 50 --parallel 32 --conflux
  cellshift lab hard --network busy --browser
  cellshift lab fox --browser=firefox --loads 8
  cellshift lab searches --browser --keywords 20 --loads 400 --background 200 --capture
  cellshift lab retraced --replay demo/exit`,
		Args: cli.ExactArgs(1),
	}
	config, flags := lab.DefaultConfig(), cmd.Flags()
	flags.IntVar(&config.Loads, "loads", config.Loads, "load `N` pages, each on a fresh circuit")
	flags.IntVar(&config.Sites, "sites", config.Sites, "make up `N` sites, which the loads take in turn")
	flags.IntVar(&config.Parallel, "parallel", 0, "run `N` loads at a time (default: as many as the CPU has room for)")
	flags.StringVar(&config.Network, "network", lab.Steady,
		"`KIND` of network: steady, or busy with slow, shared relays and long-tailed delays")
	flags.Float64Var(&config.Competition, "competition", 1, "multiply the busy network's competing downloads by `F`")
	flags.StringSliceVar(&config.Without, "without", nil,
		"leave `INGREDIENTS` out of the busy network: "+strings.Join(lab.Ingredients(), ", "))
	flags.Uint64Var(&config.Seed, "seed", config.Seed, "draw each load's delays and variation from `S`")
	flags.Uint64Var(&config.SiteSeed, "site-seed", config.SiteSeed, "draw the sites, the keywords and their results from `S`")
	chosen := browserFlags(cmd)
	flags.Lookup("browser").NoOptDefVal = chromium
	flags.Lookup("browser").Usage = "load as the crawl command does, with this `BROWSER`: chromium, firefox, or a Tor Browser's directory"
	flags.BoolVar(&config.Capture, "capture", false, "save each load between client and guard as OUT/captures/LABEL/N.pcap")
	flags.IntVar(&config.Keywords, "keywords", 0, "search for `N` keywords, which the loads take in turn, in place of sites")
	flags.IntVar(&config.Background, "background", 0, "also search once each for `N` other keywords, which get no label")
	flags.BoolVar(&config.Typed, "typed", false, "type each keyword into the search box")
	flags.BoolVar(&config.Conflux, "conflux", false, "split each load over two circuits")
	flags.BoolVar(&config.Legacy, "legacy", false, "use legacy flow control in place of congestion control")
	flags.BoolVar(&config.Optimistic, "optimistic", false, "send each stream's first data before it is connected")
	flags.StringVar(&config.Tor, "tor", "", "run the patched tor at `PATH` (default: the one built into the user's cache)")
	flags.StringVar(&config.NATS.URL, "nats", "", "also publish the exit's traces as they close, to the streams EXIT and ENTRY at `URL`")
	natsAuthFlags(cmd, &config.NATS.Auth)
	cli.ForceFlag(cmd)
	show := cli.ReportFlag(cmd)
	replay := replayFlags(cmd) // last, as it tells its own flags from those before
	cli.DeclareArgs(cmd, cli.Output)
	cli.DeclareFlags(cmd, cli.File, "tor")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := chosen.forLab(&config); err != nil {
			return err
		}
		if config.Competition == 0 {
			return cli.Usagef("--competition must be above 0; --without downloads leaves them out")
		}
		check := lab.Config.Check
		if replay.wanted() {
			check = replay.Check
		}
		if err := check(config); err != nil {
			return cli.Usagef("%w", err)
		}
		if term.IsTerminal(int(os.Stderr.Fd())) {
			config.Log = os.Stderr
		}
		config.Job = cli.JobOf(cmd)
		if replay.wanted() {
			return replay.run(cmd, args[0], config, show)
		}
		var loaded atomic.Int64
		config.Loaded = func() { loaded.Add(1) }
		stop := cli.ShowProgress("loading", func() (done, total int64) {
			done = loaded.Load()
			if done > 0 { // until then, the log tells of the progress
				total = int64(config.Total())
			}
			return done, total
		})
		result, err := lab.Run(cmd.Context(), args[0], config)
		stop()
		if err != nil {
			return err
		}
		if result.Unpublished {
			return fmt.Errorf("%s is complete, but NATS did not take every trace; publish it with `cellshift convert`", args[0])
		}
		warnIfSlowed(cmd, result.Conditions)
		notes := new(trace.Notes)
		notes.Add("failed attempts left out", result.Retried)
		notes.Add("circuits not shifted for having no RTT estimate", result.NoRTT)
		defer cli.Summarize(cmd, notes, "wrote %s of %s to %s",
			cli.Plural(int64(result.Circuits), "circuit"), cli.Plural(int64(result.Loads), "load"), args[0])
		return show(result)
	}
	return cmd
}

func warnIfSlowed(cmd *cobra.Command, met lab.Conditions) {
	if !met.Slowed() {
		return
	}
	advice := "stop other programs"
	if cmd.Flags().Changed("parallel") {
		advice += ", and leave out --parallel"
	}
	cmd.PrintErrf("cellshift: the CPU was full, which added about %.1f ms at each relay and link; %s\n", 1000*met.SchedulerDelay, advice)
}
