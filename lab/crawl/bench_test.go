package crawl

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	xproxy "golang.org/x/net/proxy"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/lab/netns"
	"github.com/cellshift/cellshift/lab/torlab"
)

// startCommand runs cellshift beside the client, with the token and the default control port.
func (f *fixture) startCommand(tb testing.TB, program string, args ...string) (process *netns.Process, readOutput func() string) {
	output, err := os.CreateTemp(f.Namespace.Dir, "output")
	check(tb, err)
	defer output.Close()
	args = slices.Concat([]string{program}, args, []string{"--token-file", f.tokenFile})
	process, err = f.Namespace.Start(args, []string{"PATH=" + os.Getenv("PATH")}, output, output, output)
	check(tb, err)
	return process, func() string {
		text, _ := os.ReadFile(output.Name()) // only for messages
		return string(text)
	}
}

func writeList(tb testing.TB, lines ...string) string {
	path := filepath.Join(tb.TempDir(), "list")
	check(tb, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

// BenchmarkTargetCrawl runs the crawl command at its default waits, on a page that
// takes 3 s to load. It counts the time by the clock, start-up included.
func BenchmarkTargetCrawl(b *testing.B) {
	f, program := startNetwork(b, map[string]string{"client": "exit"}).newFixture(b, "client", "exit"), speed.Binary(b)
	list := writeList(b, "http://web.test/late")
	measureLoadsPerHour := func(parallel int) float64 {
		const loadsPerBrowser = 12
		dir, loadCount, start := f.exit.newLogDir(b), parallel*loadsPerBrowser, time.Now()
		process, readOutput := f.startCommand(b, program, "crawl", list, dir,
			"--instances", fmt.Sprint(loadCount), "--parallel", fmt.Sprint(parallel))
		if err := process.Wait(); err != nil || !strings.Contains(readOutput(), fmt.Sprintf("%d of %[1]d loads succeeded", loadCount)) {
			b.Fatalf("%v: %s", err, readOutput())
		}
		return float64(loadCount) / time.Since(start).Hours()
	}
	single, parallel := measureLoadsPerHour(1), measureLoadsPerHour(8)
	f.exit.checkDataSet(b)
	speed.Report(b, speed.Row{
		Work: "Crawl, 8 browsers", Ours: fmt.Sprintf("%.0f loads an hour", parallel), Baseline: fmt.Sprintf("one browser, %.0f", single),
		Score: parallel / single, Unit: "x", Must: 6, Aim: 7.5,
	})
}

// BenchmarkTargetProxy runs the proxy command in front of a real tor,
// and counts all the CPU of its process, start-up included.
func BenchmarkTargetProxy(b *testing.B) {
	f, program := startNetwork(b, map[string]string{"client": "exit"}).newFixture(b, "client", "exit"), speed.Binary(b)

	const requests = 500
	timeRequests := func(dialer xproxy.Dialer) (times []time.Duration) {
		for range requests {
			times = append(times, timeGet(b, dialer, 1))
		}
		return times
	}
	for _, guard := range f.Nodes(torlab.Guard) {
		f.SetDelay(guard, f.Node("slow"), torlab.Delay{}) // so that every path is as fast
	}
	f.setOptions(b, "ConfluxEnabled=0") // as the proxy does
	check(b, f.client.CloseCircuits(b.Context()))
	direct := timeRequests(f.newDirectDialer(b, "bench"))
	var through []time.Duration
	cpu := f.measureProxyCPU(b, program, func(dialer xproxy.Dialer) { through = timeRequests(dialer) })
	each := cpu.Seconds() * 1000 / requests
	speed.Report(b, speed.Row{
		Work:     "Proxy, a request on a new stream",
		Ours:     fmt.Sprintf("%.2f ms of CPU; median %.2f ms by the clock", each, medianMilliseconds(through)),
		Baseline: fmt.Sprintf("straight to that tor, median %.2f ms", medianMilliseconds(direct)),
		Score:    each, Unit: " ms", Must: 1, AtMost: true,
	})

	const size = 100 << 20
	cpu = f.measureProxyCPU(b, program, func(dialer xproxy.Dialer) { timeGet(b, dialer, size) })
	rate := size * 8 / 1e9 / cpu.Seconds()
	speed.Report(b, speed.Row{
		Work: "Proxy, one download", Ours: fmt.Sprintf("%.1f Gbit a second of CPU", rate), Score: rate, Unit: " Gbit/s", Must: 1,
	})
}

// measureProxyCPU returns the CPU time of a proxy from its start to the end of work.
func (f *fixture) measureProxyCPU(b *testing.B, program string, work func(xproxy.Dialer)) (cpu time.Duration) {
	socket := filepath.Join(f.Namespace.Dir, "proxy")
	process, _ := f.startCommand(b, program, "proxy", b.TempDir(), "--listen", socket, "--timeout", "1h")
	waitUntil(b, "the proxy to listen", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	dialer, err := xproxy.SOCKS5("unix", socket, &xproxy.Auth{User: "bench", Password: "x"}, xproxy.Direct)
	check(b, err)
	work(dialer)

	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", process.Pid))
	check(b, err)
	for _, path := range threads {
		counts, err := os.ReadFile(path)
		check(b, err)
		var threadCPU time.Duration
		_, err = fmt.Sscan(string(counts), &threadCPU)
		check(b, err)
		cpu += threadCPU
	}
	check(b, process.Signal(syscall.SIGINT))
	check(b, process.Wait())
	return cpu
}

func timeGet(b *testing.B, dialer xproxy.Dialer, size int64) time.Duration {
	client := newHTTPClient(dialer)
	defer client.CloseIdleConnections()
	start := time.Now()
	response, err := client.Get(fmt.Sprint("http://web.test/zeros?", size))
	check(b, err)
	defer response.Body.Close()
	got, err := io.Copy(io.Discard, response.Body)
	if err != nil || got != size {
		b.Fatalf("got %d of %d bytes: %v", got, size, err)
	}
	return time.Since(start)
}

func medianMilliseconds(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}
