package research

import (
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/lab/crawl"
	"github.com/cellshift/cellshift/trace"
)

func crawlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "crawl LIST OUT",
		Short: "Load your own URLs or keywords in a browser, through your own tor client",
		Long: `Load each line of LIST in Chromium or Firefox, with a new profile and a fresh
circuit each time. With --token-file, mark each circuit so that your exit in
consent mode stores each load that succeeds under its label. With --capture, save
the traffic between the client and its guard as OUT/LABEL/N.pcap. Each load is
logged in OUT/crawl.jsonl. The crawl waits while the client or the exit restarts,
and the same command resumes an interrupted crawl.`,
		Example: `  cellshift crawl sites.txt run1 --token-file token --instances 20 --browser firefox
  cellshift crawl tranco.csv run4 --token-file token --parallel 8 --screenshots
  cellshift crawl keywords.txt run2 --capture --search 'https://search.example/?q={}'
  cellshift crawl keywords.txt run3 --capture --search https://search.example/ --typed`,
		Args: cli.ExactArgs(2),
	}
	var config crawl.Config
	var plan crawl.Plan
	flags := cmd.Flags()
	client := clientFlags(cmd)
	flags.BoolVar(&plan.Numbered, "numbered", false, "add # and the load's line in the log to the label that the exit gets")
	flags.BoolVar(&config.Capture, "capture", false, "save each load between the client and its guard")
	search := flags.String("search", "", "LIST holds keywords, to put in place of {} in `URL`")
	typed := flags.Bool("typed", false, "type each keyword into the search box of the page at --search")
	flags.StringVar(&config.Box, "box", crawl.DefaultBox, "find the search box by this CSS `SELECTOR`")
	minBytes := flags.Int("min-bytes", 0, "fail a page with under `N` bytes of HTML (default 10000 for keywords, 0 for URLs)")
	flags.IntVar(&plan.Instances, "instances", 1, "load each line `N` times")
	flags.IntVar(&plan.Parallel, "parallel", 1, "run `N` browsers, each load on a circuit of its own")
	flags.BoolVar(&config.Screenshots, "screenshots", false, "save a screenshot of each load in OUT/screenshots")
	flags.IntVar(&plan.Batches, "batches", 6, "share the instances among `N` shuffled batches")
	flags.Uint64Var(&plan.Seed, "seed", 1, "draw the order from `S`")
	flags.DurationVar(&config.Timeout, "timeout", 90*time.Second, "give a load up after this long")
	flags.DurationVar(&config.Wait, "wait", 5*time.Second, "keep each page open this long after it has loaded")
	flags.DurationVar(&plan.Pause, "pause", 5*time.Second, "pause between loads, for this long to twice this long")
	flags.IntVar(&plan.Attempts, "attempts", 3, "try each instance at most `N` times")
	flags.DurationVar(&plan.RetryPause, "retry-pause", 30*time.Second, "pause this long after a page that is too small")
	flags.DurationVar(&config.OutageTimeout, "outage-timeout", crawl.DefaultOutageTimeout, "wait this long during an outage")
	flags.BoolVar(&config.Conflux, "conflux", false, "split each load over two circuits")
	chosen := browserFlags(cmd)
	flags.StringArrayVar(&chosen.flags, "chromium-flag", nil, "give the browser this `FLAG` too; may be repeated")
	flags.BoolVarP(&plan.Force, "force", "f", false, "discard the crawl in OUT and start again")
	show := cli.ReportFlag(cmd)
	cli.DeclareArgs(cmd, cli.File, cli.Output)
	cli.DeclareFlags(cmd, cli.Secret, "chromium-flag")
	cli.DeclareFlags(cmd, cli.Unrecorded, "force")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case min(plan.Instances, plan.Batches, plan.Attempts, plan.Parallel) < 1:
			return cli.Usagef("--instances, --batches, --attempts and --parallel must be 1 or more")
		case min(config.Timeout, config.OutageTimeout) <= 0 || min(config.Wait, plan.Pause, plan.RetryPause) < 0 || *minBytes < 0:
			return cli.Usagef("--timeout and --outage-timeout must be above 0, " +
				"and --wait, --pause, --retry-pause and --min-bytes can't be negative")
		case client.tokenFile == "" && (!config.Capture || plan.Numbered || client.exit.Name != ""):
			return cli.Usagef("give --token-file to record at your exit, or --capture to record at the client; " +
				"--numbered and --recorded need the token")
		}
		if err := plan.CheckParallel(config); err != nil {
			return cli.Usagef("%w", err)
		}
		if config.Browser, err = chosen.config(); err != nil {
			return err
		}
		if err := client.load(); err != nil {
			return err
		}
		defer func() { err = client.redactToken(err) }()
		if plan.Visits, err = readVisits(args[0], *search, *typed); err != nil {
			return err
		}
		if flags.Changed("min-bytes") {
			for i := range plan.Visits {
				plan.Visits[i].MinBytes = *minBytes
			}
		}
		config.Tor, config.Token, config.KeepFailed, plan.Exit = client.tor, client.token, client.keepFailed, client.exit

		result, err := runCrawl(cmd, args[1], config, plan)
		if err != nil {
			return err
		}
		if result.Succeeded == 0 {
			return fmt.Errorf("no load succeeded; %s says why", filepath.Join(args[1], crawl.LogName))
		}
		defer summarizeLoads(cmd, new(trace.Notes), result, args[1])
		return show(result)
	}
	return cmd
}

func readVisits(list, search string, typed bool) (visits []crawl.Visit, err error) {
	parse := crawl.Parser(crawl.URLs)
	if search != "" || typed {
		if parse, err = crawl.Keywords(search, typed); err != nil {
			return nil, cli.Usagef("%w", err)
		}
	}
	return crawl.ReadList(list, parse)
}

func runCrawl(cmd *cobra.Command, out string, config crawl.Config, plan crawl.Plan) (*crawl.Report, error) {
	var done, total atomic.Int64
	plan.Progress = func(loads, of int) {
		done.Store(int64(loads))
		total.Store(int64(of))
	}
	plan.Loaded = func(e crawl.Entry) { logFailedLoad(cmd, e) }
	config.Warn = func(message string) { cli.LogMessage(cmd, message) }
	stop := cli.ShowProgress("crawling", func() (int64, int64) { return done.Load(), total.Load() })
	defer stop()
	return crawl.Run(cmd.Context(), out, config, plan)
}
