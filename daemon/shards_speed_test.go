package daemon

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/streamtest"
	"github.com/cellshift/cellshift/internal/torctltest"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/sink"
	"github.com/cellshift/cellshift/trace/shard"
)

// fillDirs puts so many one-trace shards in each of cfg's directories. It evicts them
// from the page cache, where a few would stay and many might not.
func fillDirs(b *testing.B, cfg config.Config, shardCount int) {
	content := shard.AppendClosing(shard.AppendBlocks(nil, tracetest.Loads(1, 1, func(*rand.Rand) int { return 500 })), 1)
	for _, dir := range cfg.Dirs() {
		must(b, os.MkdirAll(dir.Path, 0o700))
		for i := range shardCount {
			name := time.Unix(1.79e9+int64(i), 0).UTC().Format(sink.StampLayout) + "-aaaaaaaa" + shard.Ext
			must(b, os.WriteFile(filepath.Join(dir.Path, name), content, 0o600))
		}
		opened, err := os.Open(dir.Path)
		must(b, err)
		must(b, errors.Join(unix.Syncfs(int(opened.Fd())), opened.Close()))
		for _, entry := range listShards(b, dir.Path) {
			file, err := os.Open(filepath.Join(dir.Path, entry.Name))
			must(b, err)
			must(b, errors.Join(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()))
		}
	}
}

// getCPUTime returns what the process's threads have used so far.
func (p *process) getCPUTime() (sum time.Duration) {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Process.Pid))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(p.tb, err)
		nanoseconds, err := strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)
		must(p.tb, err)
		sum += time.Duration(nanoseconds)
	}
	return sum
}

// measureBacklog returns the CPU time from the daemon's start until NATS has so many
// shards of each directory, and the fraction of a core that it takes over idleTime after that.
func measureBacklog(b *testing.B, shardCount int, idleTime time.Duration) (publishing time.Duration, idle float64) {
	server, cfg := streamtest.Start(b, streamtest.Current), testConfig(b, torctltest.Start(b, torctltest.Options{}).Address)
	defer server.Kill()
	cfg.NATS.URL, cfg.NATS.KeepFor, cfg.Shards.MaxDisk = server.URL, config.Retention(30*24*time.Hour), 1<<40
	fillDirs(b, cfg, shardCount)
	js, p := server.Client(), launch(b, cfg)
	defer js.Conn().Close()
	for _, name := range []string{"EXIT", "ENTRY"} {
		for streamtest.Info(js, name).State.Msgs < uint64(shardCount) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	time.Sleep(2 * time.Second) // the time to save the last acknowledgements counts too
	publishing = p.getCPUTime()
	time.Sleep(idleTime)
	idle = (p.getCPUTime() - publishing).Seconds() / idleTime.Seconds()
	p.terminate()
	return publishing, idle
}

// BenchmarkTargetManyShards turns NATS on for directories that are full already.
// What a daemon with no shard takes is left out of the cost of each.
func BenchmarkTargetManyShards(b *testing.B) {
	const few, many = 1000, 100_000
	fixed, _ := measureBacklog(b, 0, 0)
	fewTime, _ := measureBacklog(b, few, 0)
	manyTime, idle := measureBacklog(b, many, time.Minute)
	fewCost, manyCost := (fewTime-fixed).Seconds()*1e6/(2*few), (manyTime-fixed).Seconds()*1e6/(2*many)
	speed.Report(b, speed.Row{
		Work: "Daemon with 100,000 shards in each directory, CPU for each shard published", Ours: fmt.Sprintf("%.0f µs", manyCost),
		Baseline: fmt.Sprintf("with 1,000, %.0f µs", fewCost), Score: manyCost / fewCost, Unit: "x", Must: 1.5, AtMost: true,
	})
	speed.Report(b, speed.Row{
		Work: "Daemon with 100,000 shards in each directory, idle", Ours: fmt.Sprintf("%.1f ms of CPU a second", 1000*idle),
		Score: 100 * idle, Unit: "% of a core", Must: 1, AtMost: true,
	})
}
