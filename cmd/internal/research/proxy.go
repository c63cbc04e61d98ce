package research

import (
	"errors"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/lab/crawl"
	"github.com/cellshift/cellshift/trace"
)

func proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy OUT",
		Short: "Mark the loads of any SOCKS client of yours, so that your exit records them",
		Long: `Serve SOCKS 5 in front of your own tor client, until Ctrl-C. Each new pair of
credentials is one load, labelled by its user name. It gets a fresh circuit, which
is marked for your exit in consent mode, and closed when the load ends. A browser's
driver instead names a load with PUT /load on the same port, and ends it with
DELETE /load. Each load is logged in OUT/crawl.jsonl. The proxy uses one core,
unless --jobs gives it more.`,
		Example: `  cellshift proxy run1 --token-file token &
  curl --proxy socks5h://example.org:1@127.0.0.1:9060 https://example.org/`,
		Args: cli.ExactArgs(1),
	}
	config, flags := crawl.ProxyConfig{Notes: new(trace.Notes)}, cmd.Flags()
	address := flags.String("listen", "127.0.0.1:9060", "listen at this loopback `ADDRESS`, or at a socket's path")
	flags.DurationVar(&config.Linger, "linger", 3*time.Second, "end a load once it has had no connection for this long")
	flags.DurationVar(&config.Idle, "idle", 20*time.Second, "end a load once its open connections have been silent for this long")
	flags.DurationVar(&config.Timeout, "timeout", 5*time.Minute, "give a load up after this long")
	flags.BoolVar(&config.Optimistic, "optimistic", false, "send each stream's first data before it is connected, as Tor Browser does")
	client := clientFlags(cmd)
	show := cli.ReportFlag(cmd)
	cli.DeclareArgs(cmd, cli.Output)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		switch {
		case client.tokenFile == "":
			return cli.Usagef("give --token-file, which holds your exit's token")
		case min(config.Linger, config.Idle, config.Timeout) <= 0:
			return cli.Usagef("--linger, --idle and --timeout must be above 0")
		}
		if err := client.load(); err != nil {
			return err
		}
		defer func() { err = client.redactToken(err) }()
		config.Tor, config.Token, config.KeepFailed, config.Exit = client.tor, client.token, client.keepFailed, client.exit
		listener, err := crawl.Listen(*address)
		if errors.Is(err, crawl.ErrNotLocal) {
			return cli.Usagef("%w", err)
		}
		if err != nil {
			return err
		}

		// One core carries more than any tor client, and a second would be woken in vain for each message.
		if !flags.Changed("jobs") {
			runtime.GOMAXPROCS(1)
		}

		config.Ready = func() { cli.Summarize(cmd, nil, "listening on %s", listener.Addr()) }
		config.Refused = func(why string) { cli.Summarize(cmd, nil, "refused a connection for %s", why) }
		config.Warn = func(message string) { cli.Summarize(cmd, nil, "%s", message) }
		config.Loaded = func(e crawl.Entry) { logFailedLoad(cmd, e) }
		result, err := crawl.Proxy(cmd.Context(), listener, args[0], config)
		if err != nil {
			return err
		}
		defer summarizeLoads(cmd, config.Notes, result, args[0])
		return show(result)
	}
	return cmd
}
