package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
)

// listenAsSystemd returns what is sent to $NOTIFY_SOCKET, with an empty line
// after each message.
func listenAsSystemd(t *testing.T) *transcript {
	t.Helper()
	path, told := torctltest.SocketPath(t), new(transcript)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
	must(t, err)
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "40000")
	var reading sync.WaitGroup
	reading.Go(func() {
		message := make([]byte, 4096)
		for n, err := socket.Read(message); err == nil; n, err = socket.Read(message) {
			_, _ = fmt.Fprintf(told, "%s\n\n", message[:n])
		}
	})
	t.Cleanup(func() {
		_ = socket.Close()
		reading.Wait()
	})
	return told
}

// monitor returns the address at which the process serves its metrics.
func (p *process) monitor() string {
	p.logged.waitForText(p.tb, "/healthz", 1)
	text := p.logged.String() // which may hold earlier runs
	return regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(text[strings.LastIndex(text, "serving /metrics"):])[1]
}

func (p *process) metrics() map[string]float64 {
	p.tb.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get("http://" + p.monitor() + "/metrics")
	must(p.tb, err)
	defer reply.Body.Close()
	return parseMetrics(p.tb, reply.Body)
}

func (d *Daemon) metrics(t *testing.T) map[string]float64 {
	reply := httptest.NewRecorder()
	d.handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return parseMetrics(t, reply.Body)
}

// parseMetrics leaves the prefix off the daemon's own names.
func parseMetrics(tb testing.TB, from io.Reader) map[string]float64 {
	tb.Helper()
	text, err := io.ReadAll(from)
	must(tb, err)
	values := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if line[0] != '#' {
			cut := strings.LastIndexByte(line, ' ')
			values[strings.TrimPrefix(line[:cut], "cellshift_")], err = strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			must(tb, err)
		}
	}
	return values
}

// total sums a metric over its labels.
func total(values map[string]float64, name string) (sum float64) {
	for series, value := range values {
		if series == name || strings.HasPrefix(series, name+"{") {
			sum += value
		}
	}
	return sum
}

func TestAServiceStartsWithoutTorAndSaysHowItIsDoing(t *testing.T) {
	told := listenAsSystemd(t)
	cfg := testConfig(t, torctltest.SocketPath(t))
	cfg.Monitor.Listen, cfg.Monitor.LossAlert = "LocalHost:0", 0
	p := launch(t, cfg)
	told.waitForText(t, "READY=1\nSTATUS=waiting for tor at "+cfg.Tor.Control, 1)
	told.waitForText(t, "WATCHDOG=1", 3)
	code, verdict := p.health()
	if code != http.StatusServiceUnavailable || !strings.Contains(verdict, "no such file") {
		t.Errorf("without tor the health check gives %d %q", code, verdict)
	}

	tor := torctltest.Start(t, torctltest.Options{Address: cfg.Tor.Control, Replies: map[string]string{
		"GETINFO celltrace/dropped": "250-celltrace/dropped=circuits=5 batches=1 cells=480 unheard=7\n250 OK\n",
	}})
	session, loads := tor.Subscriber(), tracetest.Loads(1, 3, tracetest.PageLength)
	loads[0].Label = "private\nREADY=1"
	_, err := io.WriteString(session, "650 CELLTRACE 1 OPEN 8\r\n650 CELLTRACE 1 OPEN 9\r\n650 CELLTRACE 1 CLOSE 9 4 position=exit\r\n")
	must(t, err)
	send(t, session, loads...)
	told.waitForText(t, "STATUS=recording in consent mode (3 published, 1 dropped)", 1)
	waitUntil(t, "tor's answer", func() bool { return p.metrics()["tor_dropped_cells_total"] == 480 })
	got := p.metrics()
	for name, expected := range map[string]int{
		"healthy": 1, "tor_attached": 1, "circuits_opened_total": 5, "circuits_published_total": 3, "circuits_open": 1,
		`circuits_dropped_total{reason="gap"}`: 1, `exit_traces_total{outcome="shifted"}`: 3,
		"cells_published_total":                        tracetest.Cells(loads),
		`tor_dropped_circuits_total{reason="backlog"}`: 5, `tor_dropped_circuits_total{reason="unheard"}`: 7,
	} {
		if got[name] != float64(expected) {
			t.Errorf("%s is %v, expected %d", name, got[name], expected)
		}
	}
	if _, ok := got["tor_last_event_age_seconds"]; !ok || got[`disk_free_bytes{folder="exit"}`] == 0 {
		t.Errorf("got %v", got)
	}
	if code, verdict := p.health(); code != http.StatusOK {
		t.Errorf("the health check gives %d %q", code, verdict)
	}

	p.terminate()
	told.waitForText(t, "STOPPING=1", 1)
	if all := fmt.Sprint(told, got, p.logged); strings.Contains(all, "private") || strings.Count(all, "READY") != 1 {
		t.Errorf("a label got out: %s", all)
	}
}

func TestASetUpFaultFailsTheStartAndIsTheStatus(t *testing.T) {
	told := listenAsSystemd(t)
	tor := torctltest.Start(t, torctltest.Options{Replies: torctltest.Unpatched()})
	if err := Serve(t.Context(), testConfig(t, tor.Address), slog.New(slog.DiscardHandler)); err == nil {
		t.Fatal("stock tor was accepted")
	}
	told.waitForText(t, "STATUS=this tor does not have the cell-trace patch; build tor", 1)
	if strings.Contains(told.String(), "READY") {
		t.Errorf("systemd was told %s", told)
	}
}

func TestTheWatchdogIsFedOnlyWhileEveryStageMoves(t *testing.T) {
	told := listenAsSystemd(t)
	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	cfg.Tor.Timeout = config.Duration(time.Hour) // so that tor is asked only once
	d := start(t, cfg)
	session := tor.Subscriber()
	waitUntil(t, "tor's answer", func() bool { return !d.getLiveness().lastResponseAt.IsZero() })
	ctx, stop := context.WithCancel(t.Context())
	var supervising sync.WaitGroup
	supervising.Go(func() { d.supervise(ctx) })
	defer supervising.Wait()
	defer stop()

	longAgo := time.Now().Add(-4 * time.Hour)
	for stage, stick := range map[string]func(){
		"storing traces": func() { d.queue.busy.began.Store(&longAgo) },
		"reading from tor": func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.tor.lastProgressAt = longAgo
		},
	} {
		stuck := "STATUS=" + stage + " has made no progress"
		stick()
		told.waitForText(t, stuck, 2)
		fed := strings.Count(told.String(), "WATCHDOG=1")
		told.waitForText(t, stuck, strings.Count(told.String(), stuck)+5)
		if strings.Count(told.String(), "WATCHDOG=1") != fed {
			t.Errorf("the watchdog was fed while %s was stuck", stage)
		}
		send(t, session, tracetest.Loads(1, 1, tracetest.PageLength)...)
		told.waitForText(t, "WATCHDOG=1", fed+2)
	}
}

func TestInAStudyNothingShownMovesWithACircuit(t *testing.T) {
	secret, err := age.GenerateX25519Identity()
	must(t, err)
	end, replies := config.DateOf(time.Now().Add(9*24*time.Hour)), torctltest.InMode(config.Study)
	replies["GETINFO celltrace/study"] = fmt.Sprintf("250-celltrace/study=end=%sT00:00:00 key_id=0 over=0 private=0\n250 OK\n", end)
	tor := torctltest.Start(t, torctltest.Options{Replies: replies})
	cfg := testConfig(t, tor.Address)
	cfg.Tor.Mode, cfg.Study.Review, cfg.Study.PublicKey = config.Study, "a review", secret.Recipient().String()
	cfg.Study.Start, cfg.Study.End = config.DateOf(time.Now()), end
	if d := diagnose(t, cfg); d.Failures > 0 {
		t.Errorf("doctor gave %+v", d)
	}
	d := start(t, cfg)
	session := tor.Subscriber()
	waitUntil(t, "tor's answer", func() bool { return !d.getLiveness().lastResponseAt.IsZero() })
	shown := func() string {
		m := d.metrics(t)
		// These move with the clock, and with whatever else uses the disk.
		maps.DeleteFunc(m, func(name string, _ float64) bool {
			return name == "tor_last_answer_age_seconds" || strings.HasPrefix(name, "disk_")
		})
		report := waitForReport(t, cfg, func(status.Report) bool { return true })
		report.DiskFreeBytes = 0
		return fmt.Sprint(m, d.getStatusLine(), d.logged, report, string(d.store.dirs[0].Header().Daemon))
	}

	before := shown()
	send(t, session, tracetest.Loads(1, 3, tracetest.PageLength)...)
	_, err = io.WriteString(session, "650 CELLTRACE 1 OPEN 8\r\n")
	must(t, err)
	waitUntil(t, "the events to be read", func() bool { return d.getCurrentStats().Opened == 4 })
	if after := shown(); after != before || !strings.Contains(after, "recording in study mode") {
		t.Errorf("%s\nbecame\n%s", before, after)
	}
}

func TestATakenMonitorPortIsRefused(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	cfg := testConfig(t, torctltest.SocketPath(t))
	cfg.Monitor.Listen = taken.Addr().String()
	contains(t, fmt.Sprint(Serve(t.Context(), cfg, slog.New(slog.DiscardHandler))), "monitor.listen", "a free port of its own")
}

func TestTheManualAndTheAlertsNameTheRealMetrics(t *testing.T) {
	read := func(path, pattern string) map[string]bool {
		text, err := os.ReadFile(path)
		must(t, err)
		names := map[string]bool{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			names[match[1]] = true
		}
		return names
	}
	made := read("metrics.go", `out\.\w+\("(\w+)"`)
	if manual := read("../docs/monitoring.md", "(?m)^\\| `cellshift_(\\w+)"); len(made) == 0 || !maps.Equal(made, manual) {
		t.Errorf("the daemon has %v, and the manual %v", made, manual)
	}
	for name := range read("../etc/alerts.yml", `cellshift_(\w+)`) {
		if !made[name] {
			t.Errorf("an alert watches %s, which doesn't exist", name)
		}
	}
}

func TestJournalLinesCarryTheirPriority(t *testing.T) {
	var text strings.Builder
	log := slog.New(slog.NewTextHandler(journalWriter{&text}, nil))
	log.Info("fine")
	log.Error("bad", "cause", "level=WARN\n<6>forged")
	if expected := "<6>msg=fine\n<3>msg=bad cause=\"level=WARN\\n<6>forged\"\n"; text.String() != expected {
		t.Errorf("got %q", &text)
	}
}
