package daemon

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/internal/torcheck"
	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl/torbuild"
	"github.com/cellshift/cellshift/trace"
)

// TestAStudyOnRealTor follows docs/study.md with the built binary, from `study
// new` to `study end`, and then looks everywhere for what it planted.
func TestAStudyOnRealTor(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "study")
	relay, secret := filepath.Join(dir, "relay"), filepath.Join(dir, "secret.key")
	configPath, out := filepath.Join(relay, "cellshift.toml"), t.TempDir()
	cellshift := func(args ...string) string { return speed.Run(t, binary(t), args...) }
	cellshift("study", "new", dir, "--review", "test", "--end", string(inDays(30)), "--percent", "20", "--relay-dir", relay)
	labelKey, err := os.ReadFile(filepath.Join(relay, "label.key"))
	must(t, err)

	bin, err := torbuild.Cached(t.Context(), nil)
	must(t, err)
	// A trace that reaches its limit ends at once, which closing its circuit may not.
	n, err := torlab.Start(t.Context(), torlab.Config{Tor: bin + "/tor", Conflux: true, Nodes: []torlab.Spec{
		{Role: torlab.Authority, Torrc: []string{"ConsensusParams cc_alg=2 cfx_max_prebuilt_set=40"}},
		{Role: torlab.Guard},
		{Role: torlab.Guard, Name: "guard2"},
		{Role: torlab.Middle},
		{Role: torlab.Middle, Name: "middle2"},
		{Role: torlab.Exit, Torrc: []string{"%include " + torlab.Quote(filepath.Join(relay, "torrc")), "CellTraceMaxCells 60"}},
	}})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	exit, client := n.Node("exit"), n.Node("client")
	control, err := exit.Control(t.Context())
	must(t, err)
	_, err = torlab.Request(control, "SETEVENTS CELLTRACE")
	must(t, err)

	server := streamtest.Start(t, streamtest.Current)
	cfg, err := config.Load(configPath)
	must(t, err)
	cfg.Tor.Control, cfg.Shards = exit.ControlSocket, testConfig(t, "").Shards
	cfg.Study.SealEvery, cfg.NATS.URL, cfg.Monitor.Listen = config.Duration(time.Second), server.URL, "127.0.0.1:0"
	p := launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	siteAddress := browse(t, n, "www.zebrafinch.example", func() bool { return strings.Contains(p.logged.String(), "sealed a batch") })
	metrics := scrapeOf(t, p)
	p.terminate()

	cellshift("study", "end", "--config", configPath)
	waitUntil(t, "tor to forget the key", func() bool { return strings.Contains(exit.Log(), "The study is over") })
	must(t, control.PrintfLine("QUIT"))
	events, err := io.ReadAll(control.R)
	must(t, err)

	checkRebootAfterTheEnd(t, exit, cfg)

	// Shards and streams hold the same, and `move` agrees with the daemon.
	open := func(command, in, name string) string {
		path := filepath.Join(out, name+".jsonl")
		cellshift(command, in, path, "--identity", secret)
		text, err := os.ReadFile(path)
		must(t, err)
		traces, _, _ := strings.Cut(string(text), `"provenance"`) // which ends the file, and names the command
		return traces
	}
	entries := open("convert", cfg.Shards.EntryDir, "entry")
	if strings.Count(entries, `"study":true`) < config.StudyMinBatch || entries != open("move", cfg.Shards.ExitDir, "moved") ||
		entries != open("convert", server.URL+"/STUDY_ENTRY", "published") ||
		entries != open("move", server.URL+"/STUDY_EXIT", "published and moved") {
		t.Errorf("the %d entry traces are too few, or differ by where they come from", strings.Count(entries, "\n"))
	}
	checkCrowds(&mockStudy{tb: t, secret: secret}, cfg.Shards.ExitDir)
	checkNeverUnsealed(t, cfg, server.URL, secret, filepath.Join(out, "entry.jsonl"))

	ofUsers := []string{"zebrafinch", siteAddress, client.Addr.String(), string(labelKey[:16])}
	ofRelays := append([]string{exit.Addr.String(), n.Node("middle").Addr.String(), n.Node("guard").Addr.String()}, ofUsers...)
	ofTraces := append([]string{regexp.MustCompile(`hmac-\w+`).FindString(entries), "Cellshift-Label"}, ofRelays...)
	for _, place := range []struct {
		name, text, has string
		lacks           []string
	}{
		{"the control stream", string(events), " host=hmac-", ofRelays},
		{"tor's log and directory", exit.Log() + contentOf(t, exit.Dir), "Bootstrapped", ofUsers},
		{"the state directory", contentOf(t, filepath.Dir(cfg.Shards.ExitDir)), "age-encryption.org", ofTraces},
		{"NATS's store", contentOf(t, server.Store), "age-encryption.org", ofTraces},
		{"the daemon's log", p.logged.String(), "stopped", ofTraces},
		{"the metrics", metrics, "circuits_published_total", ofTraces},
		{"the opened traces", entries, `"cells"`, ofRelays},
	} {
		contains(t, place.text, place.has)
		for _, planted := range place.lacks {
			if strings.Contains(place.text, planted) || strings.Contains(place.text, hex.EncodeToString([]byte(planted))) {
				t.Errorf("%s holds %q", place.name, planted)
			}
		}
	}
}

// checkCrowds counts the draws in each batch, which here is one file.
func checkCrowds(s *mockStudy, dir string) {
	for _, file := range s.files(dir) {
		batch, draws := s.open(file), map[string]bool{}
		for _, t := range batch {
			draws[cmp.Or(t.Set, t.ID)] = true
			if trace.FirstBegin(t.Cells) < 0 {
				s.tb.Errorf("a trace has no stream: %+v", t.Cells)
			}
		}
		s.tb.Logf("a batch has %d traces from %d draws", len(batch), len(draws))
		if len(draws) < config.StudyMinBatch {
			s.tb.Error("that is too few")
		}
	}
}

func checkRebootAfterTheEnd(t *testing.T, exit *torlab.Node, cfg config.Config) {
	exit.Stop(syscall.SIGKILL)
	must(t, exit.Start(t.Context()))
	p := launch(t, cfg)
	p.logged.waitForText(t, torcheck.StudyOver, 1)
	p.terminate()
	contains(t, p.logged.String(), "attached to tor", "opened=0")
}

// browse loads a page by its host and by its address, which it returns, each
// time on a new circuit, until enough.
func browse(t *testing.T, n *torlab.Network, host string, enough func() bool) string {
	listener, err := n.Listen(host, 443)
	must(t, err)
	var serving errgroup.Group
	serving.Go(func() error {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 1))
			_, _ = conn.Write(make([]byte, 250*498)) // more than one leg's first window
			_ = conn.Close()
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	loads, ctx := errgroup.WithContext(ctx)
	loads.SetLimit(20)
	for i := 0; !enough() && ctx.Err() == nil; i++ {
		loads.Go(func() error {
			conn, err := n.Node("client").Dial(ctx, fmt.Sprint(i), []string{host + ":443", listener.Addr().String()}[i%2])
			if err != nil {
				return err
			}
			defer conn.Close()
			if _, err = conn.Write([]byte("?")); err == nil {
				_, err = io.Copy(io.Discard, conn)
			}
			return err
		})
	}
	err = loads.Wait()
	must(t, listener.Close())
	must(t, serving.Wait())
	must(t, err)
	address, _, err := net.SplitHostPort(listener.Addr().String())
	must(t, err)
	return address
}

// checkNeverUnsealed tries each way in which opened traces could reach a stream.
func checkNeverUnsealed(t *testing.T, cfg config.Config, url, secret, saved string) {
	dir := t.TempDir()
	plain, configPath := filepath.Join(dir, "exit.cells.zst"), filepath.Join(dir, "replay.toml")
	speed.Run(t, binary(t), "convert", cfg.Shards.ExitDir, plain, "--identity", secret)
	must(t, os.WriteFile(configPath, fmt.Appendf(nil, "nats.url = %q\nshards.exit_dir = 'a'\nshards.entry_dir = 'b'", url), 0o600))
	refused := func(expected string, args ...string) {
		said, err := exec.CommandContext(t.Context(), binary(t), args...).CombinedOutput()
		if err == nil || !bytes.Contains(said, []byte(expected)) {
			t.Errorf("%q: expected a refusal with %q, got %v: %s", args, expected, err, said)
		}
	}
	refused("--identity FILE", "inspect", url+"/STUDY_EXIT")
	refused("unsealed", "convert", saved, url+"/LEAK")
	for _, in := range []string{cfg.Shards.ExitDir, plain} {
		for _, args := range [][]string{
			{"convert", in, url + "/LEAK"},
			{"move", in, url + "/LEAK"},
			{"morph", in, url + "/LEAK", "2"},
			{"replay", in, "--config", configPath},
		} {
			refused("unsealed", append(args, "--identity", secret)...)
		}
	}
}

func scrapeOf(t *testing.T, p *process) string {
	address := regexp.MustCompile(`address=(127\.0\.0\.1:\d+)`).FindStringSubmatch(p.logged.String())
	reply, err := http.Get("http://" + address[1] + "/metrics")
	must(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	must(t, err)
	return string(text)
}

// contentOf joins the names and contents of all the files under dir.
func contentOf(t *testing.T, dir string) string {
	var all strings.Builder
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // its owner may have just replaced it
			all.WriteString(path + string(data))
		}
		return err
	}))
	return all.String()
}
