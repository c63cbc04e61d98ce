package research

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/lab"
	"github.com/cellshift/cellshift/lab/crawl"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/trace"
)

// A torClient holds the flags of the commands that mark loads through the user's own tor.
type torClient struct {
	tor                     torctl.Config
	exit                    crawl.Exit
	passwordFile, tokenFile string
	token                   string // set by load
	keepFailed              bool
}

func clientFlags(cmd *cobra.Command) *torClient {
	c, flags := &torClient{}, cmd.Flags()
	flags.StringVar(&c.tor.Address, "control", "127.0.0.1:9051", "reach the client's control port at `ADDRESS`, or at a socket's path")
	flags.StringVar(&c.tor.CookieFile, "cookie-file", "", "read the control cookie from `FILE` (default: where tor says)")
	flags.StringVar(&c.passwordFile, "password-file", "", "read the control password from `FILE`")
	flags.StringVar(&c.tokenFile, "token-file", "", "mark each load with the exit's token in `FILE`")
	flags.StringVar(&c.exit.Name, "recorded", "", "stop at the first load with no trace in `EXIT`, the exit's directory or stream")
	flags.DurationVar(&c.exit.TraceTimeout, "recorded-within", 30*time.Second, "wait this long for each trace")
	flags.BoolVar(&c.keepFailed, "keep-failed", false, "have the exit store the traces of failed loads too")
	natsAuthFlags(cmd, &c.exit.Auth)
	cli.DeclareFlags(cmd, cli.Secret, "control", "cookie-file", "password-file", "token-file")
	return c
}

// load checks the flags and reads the secrets.
func (c *torClient) load() (err error) {
	if c.exit.TraceTimeout <= 0 {
		return cli.Usagef("--recorded-within must be above 0")
	}
	if err := c.exit.Auth.Check(); err != nil {
		return cli.Usagef("%w", err)
	}
	if c.token, err = readSecret("--token-file", c.tokenFile); err != nil {
		return err
	}
	c.tor.Password, err = readSecret("--password-file", c.passwordFile)
	return err
}

// redactToken keeps the token out of an error that quotes an argument or a line of a file.
func (c *torClient) redactToken(err error) error {
	if _, invalid := torctl.MarkerHost("any", c.token); err == nil || invalid != nil {
		return err
	}
	token := regexp.MustCompile("(?i)" + strings.TrimSpace(c.token)) // it is only letters and digits
	if !token.MatchString(err.Error()) {
		return err
	}
	return errors.New(token.ReplaceAllString(err.Error(), "[the token]"))
}

// logFailedLoad names a load that did not succeed.
func logFailedLoad(cmd *cobra.Command, e crawl.Entry) {
	if e.Outcome != crawl.OK {
		cli.LogMessage(cmd, fmt.Sprintf("%.120q: %s: %s", e.Label, e.Outcome, e.Reason))
	}
}

// summarizeLoads prints the summary of a crawl or a proxy whose directory is out.
func summarizeLoads(cmd *cobra.Command, notes *trace.Notes, report *crawl.Report, out string) {
	notes.Add("done in an earlier run", report.Resumed)
	notes.Add("loads that failed", report.CountFailedLoads())
	notes.Add("loads whose traces are truncated (raise CellTraceMaxCells at the exit)", report.Truncated)
	cli.Summarize(cmd, notes, "%d of %s succeeded, logged in %s",
		report.Succeeded, cli.Plural(int64(report.Planned), "load"), filepath.Join(out, crawl.LogName))
}

// readSecret names the flag and not the path in its errors, in case the secret
// itself was given there.
func readSecret(flag, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	secret, err := text.ReadSecret(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the file of %s: %w", flag, errors.Unwrap(err))
	}
	if secret == "" {
		return "", fmt.Errorf("the file of %s is empty", flag)
	}
	return secret, nil
}

const chromium, firefox = "chromium", "firefox"

// A browserChoice holds the flags that say which browser to run.
type browserChoice struct {
	name, chromiumPath string
	noJavaScript       bool
	flags              []string
}

func browserFlags(cmd *cobra.Command) *browserChoice {
	b, flags := &browserChoice{}, cmd.Flags()
	flags.StringVar(&b.name, "browser", "", "load with this `BROWSER`: chromium (the default), firefox, or a Tor Browser's directory")
	flags.StringVar(&b.chromiumPath, "chromium", "", "run the Chromium at `PATH` (default: chromium-headless-shell, or else chromium)")
	flags.BoolVar(&b.noJavaScript, "no-javascript", false, "run no page's scripts")
	cli.DeclareFlags(cmd, cli.File, "chromium")
	return b
}

func (b *browserChoice) config() (crawl.Browser, error) {
	config := crawl.Browser{Program: b.chromiumPath, Flags: b.flags, NoJavaScript: b.noJavaScript}
	switch {
	case b.name == "" || strings.EqualFold(b.name, chromium):
		return config, nil
	case b.chromiumPath != "":
		return config, cli.Usagef("--chromium can't be combined with --browser %s", b.name)
	case !strings.EqualFold(b.name, firefox):
		config.Program = b.name
	}
	config.Firefox = true
	if _, err := config.Find(); err != nil && config.Program != "" {
		return config, cli.Usagef("--browser takes chromium, firefox, or the path of a Firefox or a Tor Browser: %w", err)
	}
	return config, nil
}

// forLab also takes --browser as a switch, which is off by default.
func (b *browserChoice) forLab(config *lab.Config) error {
	config.Browser = b.name != ""
	if on, err := strconv.ParseBool(b.name); err == nil {
		config.Browser, b.name = on, chromium
	}
	chosen, err := b.config()
	config.Firefox, config.NoJavaScript = chosen.Firefox, chosen.NoJavaScript
	config.Chromium = b.chromiumPath
	if chosen.Firefox {
		config.FirefoxPath = chosen.Program
	}
	return err
}
