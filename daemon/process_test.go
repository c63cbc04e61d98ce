package daemon

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

var kills = flag.Int("kills", 8, "how many times TestSIGKILL kills the daemon")

// binaryDir holds the one build that these tests share, until TestMain ends.
var (
	binaryDir string
	building  sync.Mutex
)

func binary(tb testing.TB) string {
	tb.Helper()
	building.Lock()
	defer building.Unlock()
	if binaryDir == "" {
		built := speed.Binary(tb)
		dir, err := os.MkdirTemp("", "cellshift") //nolint:usetesting // it outlives the test
		must(tb, err)
		must(tb, os.Rename(built, filepath.Join(dir, "cellshift")))
		binaryDir = dir
	}
	return filepath.Join(binaryDir, "cellshift")
}

// A process is `cellshift run`, as users build it.
type process struct {
	*exec.Cmd
	tb     testing.TB
	logged *transcript
}

func launch(tb testing.TB, cfg config.Config) *process {
	tb.Helper()
	path := writeConfig(tb, cfg)
	p := &process{exec.CommandContext(tb.Context(), binary(tb), "run", "--config", path), tb, new(transcript)}
	p.Stderr, p.SysProcAttr = p.logged, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(tb, p.Start())
	tb.Cleanup(func() { _ = p.Wait() })
	return p
}

func (p *process) kill() {
	must(p.tb, p.Process.Kill())
	_ = p.Wait()
}

func (p *process) terminate() {
	p.tb.Helper()
	must(p.tb, p.Process.Signal(syscall.SIGTERM))
	if err := p.Wait(); err != nil {
		p.tb.Fatalf("%v\n%s", err, p.logged)
	}
}

// peakMiB returns the most memory that the process has had resident.
func (p *process) peakMiB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	must(p.tb, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kib, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	must(p.tb, err)
	return kib / 1024
}

// TestSIGKILL kills the daemon at random moments of a steady stream, and of its
// recovery from the kill before. Run it for longer with -kills.
func TestSIGKILL(t *testing.T) {
	t.Parallel()
	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	cfg.Shards.RotateSize, cfg.Monitor.Listen = 32<<10, "127.0.0.1:0"
	rng, loads := rand.New(rand.NewPCG(1, 2)), tracetest.Loads(1, 97, tracetest.PageLength)
	var due []bool // by the number in each trace's label: it was counted as stored before the kill
	for range *kills {
		p := launch(t, cfg)
		session := tor.Subscriber()
		first, fatal := len(due), 1+rng.IntN(300)
		ctx, cancel := context.WithCancel(t.Context())
		sending := make(chan int)
		go func() {
			sent := 0
			for ; ctx.Err() == nil && sent < fatal+1000; sent++ {
				load := loads[(first+sent)%len(loads)]
				load.Label = strconv.Itoa(first + sent)
				_, _ = session.Write(torctltest.Events(load))
			}
			sending <- sent
		}()
		var counted int
		waitUntil(t, "traces to be stored", func() bool {
			counted = int(p.metrics()[`exit_traces_total{outcome="shifted"}`])
			return counted >= fatal
		})
		p.kill()
		cancel()
		for n := range <-sending {
			due = append(due, n < counted)
		}

		// This one has nothing to attach to, and dies as it recovers the shards.
		idle := cfg
		idle.Tor.Control += "-absent"
		p = launch(t, idle)
		waitUntil(t, "the directory to be locked", func() bool {
			return sink.InUse(cfg.Shards.ExitDir)
		})
		p.kill()
	}
	p := launch(t, cfg)
	p.logged.waitForText(t, "attached to tor", 1)
	p.terminate()

	for _, dir := range []string{cfg.Shards.ExitDir, cfg.Shards.EntryDir} {
		if left, _ := filepath.Glob(dir + "/*" + shard.OpenExt); len(left) > 0 {
			t.Errorf("unfinished shards: %v", left)
		}
		found, previous := make([]bool, len(due)), -1
		for _, got := range stored(t, dir) {
			n, err := strconv.Atoi(got.Label)
			must(t, err)
			expected := loads[n%len(loads)]
			if dir == cfg.Shards.EntryDir {
				expected, err = new(shift.Shifter).Move(nil, &expected, trace.Entry)
				must(t, err)
			}
			if n <= previous || !slices.Equal(got.Cells, expected.Cells) {
				t.Fatalf("%s: trace %d, after %d, is doubled, out of order or changed", dir, n, previous)
			}
			found[n], previous = true, n
		}
		missing := 0
		for n := range due {
			if !found[n] {
				missing++
			}
			if due[n] && !found[n] {
				t.Fatalf("%s: trace %d was counted as stored, and is lost", dir, n)
			}
		}
		t.Logf("%s: %d kills cost %d of %d traces", filepath.Base(dir), *kills, missing, len(due))
	}
}

func TestHostileStreamsLeaveMemoryFlat(t *testing.T) {
	t.Parallel()
	tor := torctltest.Start(t, torctltest.Options{})
	cfg := testConfig(t, tor.Address)
	cfg.Collector.MaxMemory = 8 << 20
	p := launch(t, cfg)
	session, noise := tor.Subscriber(), make([]byte, 1<<20)
	must(t, p.Process.Signal(syscall.SIGHUP))
	idle := p.peakMiB()

	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	load := tracetest.Loads(1, 1, func(*rand.Rand) int { return 5000 })[0]
	lines := torctltest.Lines(999_999, &load)
	unclosed := bytes.Join(lines[:len(lines)-1], nil)
	for n := range 5000 {
		_, err := session.Write(bytes.ReplaceAll(unclosed, []byte(" 999999"), fmt.Append(nil, " ", n+1)))
		must(t, err)
	}
	for range 100 {
		_, err := session.Write(noise)
		must(t, err)
	}
	for err := error(nil); err == nil; {
		_, err = session.Write(make([]byte, 1<<20))
	}

	session = tor.Subscriber()
	p.logged.waitForText(t, "attached to tor", 2)
	if grown := p.peakMiB() - idle; grown > 32 {
		t.Errorf("200 MiB of bad input took %.0f MiB", grown)
	}
	send(t, session, load)
	p.terminate()
	contains(t, p.logged.String(), "no end to its reply or line",
		"opened=5001 published=1 dropped=5000 open=0", "dropped_memory=", "malformed_lines=")
	if lines := strings.Count(p.logged.String(), "\n"); lines > 10 {
		t.Errorf("the log has %d lines", lines)
	}
}
