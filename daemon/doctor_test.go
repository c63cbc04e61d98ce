package daemon

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/doctor"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
)

func diagnose(t *testing.T, cfg config.Config) *diagnosis {
	t.Helper()
	return diagnoseWith(t, cfg, doctor.Options{})
}

// fails checks that the named check is the only one to fail, with this in its fix.
func (d *diagnosis) fails(t *testing.T, name, fix string) {
	t.Helper()
	i := slices.IndexFunc(d.Checks, func(c doctor.Check) bool { return c.Result == doctor.Failed })
	if d.Failures != 1 || d.Checks[i].Name != name || !strings.Contains(d.Checks[i].Fix, fix) || strings.Contains(fmt.Sprint(d), "sesame") {
		t.Errorf("expected only %s to fail, with the fix %q; got %+v", name, fix, d)
	}
}

// finding returns the checks of one name, each as "result: detail; fix".
func (d *diagnosis) finding(name string) (text string) {
	for _, c := range d.Checks {
		if c.Name == name {
			text += fmt.Sprintf("%s: %s; %s\n", c.Result, c.Detail, c.Fix)
		}
	}
	return text
}

func listing(t *testing.T, dir string) (lines []string) {
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() != sink.StateFile { // which the daemon saves meanwhile
			lines = append(lines, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
		return err
	}))
	return lines
}

func TestDoctorChangesNothingAndWorksBesideTheDaemon(t *testing.T) {
	tor := torctltest.Start(t, torctltest.Options{CookieFile: filepath.Join(t.TempDir(), "cookie")})
	cfg := testConfig(t, tor.Address)
	root := filepath.Dir(cfg.Shards.ExitDir)
	if d := diagnose(t, cfg); d.Failures > 0 || len(listing(t, root)) > 1 || slices.Contains(tor.Commands(), "SETEVENTS CELLTRACE") {
		t.Errorf("got %+v, with %v and %v", d, listing(t, root), tor.Commands())
	}

	cfg.Monitor.Listen = "127.0.0.1:0"
	p := launch(t, cfg)
	session, loads := tor.Subscriber(), tracetest.Loads(1, 2, tracetest.PageLength)
	send(t, session, loads...)
	waitUntil(t, "the traces", func() bool { return p.metrics()["circuits_published_total"] == 2 })
	cfg.Monitor.Listen = p.monitor()
	waitForReport(t, cfg, func(s status.Report) bool { return len(s.ListObstacles()) == 0 })
	before, d := listing(t, root), diagnose(t, cfg)
	if d.Failures > 0 || !strings.Contains(fmt.Sprint(d), "attached to tor") || !slices.Equal(before, listing(t, root)) {
		t.Errorf("got %+v, and %v became %v", d, before, listing(t, root))
	}
	send(t, session, loads...)
	p.terminate()
	contains(t, p.logged.String(), "published=4 dropped=0")
}

func TestDoctorNamesEachFaultAndItsFix(t *testing.T) {
	password := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(password, []byte("open sesame"), 0o600))
	stranger := httptest.NewServer(http.NotFoundHandler())
	defer stranger.Close()
	type tor = torctltest.Options
	cookie := tor{CookieFile: filepath.Join(t.TempDir(), "cookie")}
	for _, c := range []struct {
		check, fix string
		tor        tor
		change     func(*config.Config)
	}{
		{"config", "correct the file", tor{}, func(c *config.Config) { c.Tor.Mode = "all" }},
		{"socket", "start tor", tor{}, func(c *config.Config) { c.Tor.Control += "-absent" }},
		{"cookie", "tor.cookie_file", cookie, func(c *config.Config) { c.Tor.CookieFile = password }},
		{"password", "--hash-password", tor{Password: "other"}, func(c *config.Config) { c.Tor.PasswordFile = password }},
		{"password", "must name a file", tor{Password: "other"}, func(c *config.Config) { c.Tor.PasswordFile = "sesame" }},
		{"patch", "cellshift build-tor", tor{Replies: torctltest.Unpatched()}, func(*config.Config) {}},
		{"mode", "CellTraceMode consent", tor{Replies: torctltest.InMode("off")}, func(*config.Config) {}},
		{"entry_dir", "move the file", tor{}, func(c *config.Config) { c.Shards.EntryDir = password }},
		{"exit_dir", "move the file", tor{}, func(c *config.Config) { c.Shards.ExitDir = password + "/exit" }},
		{"monitor", "a free port", tor{}, func(c *config.Config) { c.Monitor.Listen = stranger.Listener.Addr().String() }},
	} {
		cfg := testConfig(t, torctltest.Start(t, c.tor).Address)
		c.change(&cfg)
		diagnose(t, cfg).fails(t, c.check, c.fix)
	}
}

func TestDoctorAndTheHealthCheckSeeTheDisk(t *testing.T) {
	if !confined(t) {
		return
	}
	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	disk := mountSmallDisk(t, cfg)
	d := start(t, cfg)
	waitForReport(t, cfg, func(s status.Report) bool { return len(s.ListObstacles()) == 0 })
	if got := diagnose(t, cfg); got.Failures != 0 || got.Warnings != 1 {
		t.Errorf("a small disk gave %+v", got)
	}

	must(t, os.Chmod(cfg.Shards.ExitDir, 0o500))
	diagnose(t, cfg).fails(t, "exit_dir", "give it to the daemon's user")
	send(t, tor.Subscriber(), tracetest.Loads(1, 1, tracetest.PageLength)...)
	d.waitForCircuits(1)
	contains(t, d.getStatusLine(), "cannot write to "+cfg.Shards.ExitDir, "could not be written")
	must(t, os.Chmod(cfg.Shards.ExitDir, 0o700))

	waitForReport(t, cfg, func(s status.Report) bool { return countLoss(s, "write_failed") == 1 })
	diagnoseWith(t, cfg, doctor.Options{Acknowledge: true})
	must(t, os.WriteFile(filepath.Join(disk, "ballast"), make([]byte, 1<<20-192<<10), 0o600))
	diagnose(t, cfg).fails(t, "disk", "free some space")
	contains(t, d.getStatusLine(), "is full")
	if healthy, ok := d.metrics(t)["healthy"]; !ok || healthy != 0 {
		t.Error("a full disk counts as healthy")
	}
}

func TestAServiceStartsWithoutNATSAndDoctorSaysWhy(t *testing.T) {
	t.Parallel()
	server := streamtest.Start(t, streamtest.Current, `authorization { token: "right" }`)
	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	cfg.NATS.URL, cfg.NATS.TokenFile = server.URL, filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(cfg.NATS.TokenFile, []byte("open sesame"), 0o600))
	diagnose(t, cfg).fails(t, "stream", "token")
	must(t, os.WriteFile(cfg.NATS.TokenFile, []byte("right"), 0o600))
	must(t, os.Chmod(cfg.NATS.TokenFile, 0o644))
	if d := diagnose(t, cfg); d.Failures > 0 || !strings.Contains(fmt.Sprint(d), "every user may read the file named by nats.token_file") {
		t.Errorf("got %+v", d)
	}
	server.Kill()
	diagnose(t, cfg).fails(t, "stream", "nats-server")

	d := start(t, cfg)
	send(t, tor.Subscriber(), tracetest.Loads(1, 2, tracetest.PageLength)...)
	waitUntil(t, "a lag", func() bool { return d.metrics(t)[`nats_lag_bytes{stream="EXIT"}`] > 0 })
	contains(t, d.getStatusLine(), "traces wait in the shards for NATS", "2 published")
	server.Restart()
	waitUntil(t, "NATS to catch up", func() bool {
		m := d.metrics(t)
		return m["healthy"] == 1 && total(m, "nats_lag_bytes") == 0 && total(m, "nats_published_total") == 4
	})
}

type diagnosis struct{ doctor.Diagnosis }

func writeConfig(tb testing.TB, cfg config.Config) (path string) {
	tb.Helper()
	text, err := toml.Marshal(cfg)
	must(tb, err)
	path = filepath.Join(tb.TempDir(), "cellshift.toml")
	must(tb, os.WriteFile(path, text, 0o600))
	return path
}

func diagnoseWith(t *testing.T, cfg config.Config, options doctor.Options) *diagnosis {
	t.Helper()
	return &diagnosis{*options.Diagnose(t.Context(), writeConfig(t, cfg))}
}

// waitForReport waits until the daemon is running, and its report is ready.
func waitForReport(t *testing.T, cfg config.Config, ready func(status.Report) bool) (report status.Report) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the last report: %+v", report)
		}
	}()
	waitUntil(t, "the daemon's report", func() bool {
		report = status.Get(t.Context(), &cfg)
		return report.State == status.Running && ready(report)
	})
	return report
}

func countLoss(report status.Report, kind string) uint64 {
	for _, loss := range report.Losses {
		if loss.Kind == kind {
			return loss.Count
		}
	}
	return 0
}
