package capture

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cellshift/cellshift/internal/speed"
	"github.com/cellshift/cellshift/internal/tracetest"
)

const keywordLab = "data/keyword-lab/captures.tar.zst"

// loadArchive returns the files of a shared archive by their paths under its top directory.
func loadArchive(t *testing.T, path string) map[string][]byte {
	t.Helper()
	z, err := zstd.NewReader(bytes.NewReader(readFile(t, tracetest.Shared(t, path))))
	check(t, err)
	defer z.Close()
	files := map[string][]byte{}
	for archive := tar.NewReader(z); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		check(t, err)
		if entry.Typeflag == tar.TypeReg {
			_, name, _ := strings.Cut(entry.Name, "/")
			files[name], err = io.ReadAll(archive)
			check(t, err)
		}
	}
}

func TestKeywordLab(t *testing.T) {
	expected := strings.Fields(string(readFile(t, tracetest.Shared(t, "data/keyword-lab")+"/expected.csv")))[1:]
	var got []string
	for name, file := range loadArchive(t, keywordLab) {
		var out, in, bytesOut, bytesIn int32
		for _, r := range readOne(t, file, Options{}).Records {
			if r.Size > 0 {
				out, bytesOut = out+1, bytesOut+r.Size
			} else {
				in, bytesIn = in+1, bytesIn-r.Size
			}
		}
		got = append(got, fmt.Sprintf("%s,%d,%d,%d,%d", name, out, in, bytesOut, bytesIn))
	}
	slices.Sort(got)
	slices.Sort(expected)
	if !slices.Equal(got, expected) {
		t.Errorf("got %v\nexpected %v", got, expected)
	}
}

func TestCrawlerTwinsAreReadOnce(t *testing.T) {
	files := map[string]string{}
	for name, file := range loadArchive(t, "data/cases/crawler-twins.tar.zst") {
		files[name] = string(file)
	}
	got := describeDirectory(t, files, Options{})
	if strings.Count(got, "/capture.pcap=site") != 40 || strings.Contains(got, ".original=") || !strings.Contains(got, NoteCopies+": 40") {
		t.Errorf("got %s; expected 40 visits and 40 copies", got)
	}
}

// runTshark returns the signed sizes of all TLS records to and from ports 443, 5000 and 9001.
// reorder turns on its reassembly of segments that are out of order.
func runTshark(tb testing.TB, path string, reorder bool) (sizes []int32) {
	tb.Helper()
	out, err := exec.CommandContext(tb.Context(), "tshark", "-n", "-r", path, "-d", "tcp.port==9001,tls", "-d", "tcp.port==5000,tls",
		"-o", fmt.Sprint("tcp.reassemble_out_of_order:", reorder),
		"-Y", "tls.record.length", "-T", "fields", "-e", "tcp.srcport", "-e", "tls.record.length").Output()
	if len(out) == 0 { // it also fails on a cut file, after printing all of it
		tb.Fatalf("tshark printed nothing (make test installs it): %v", err)
	}
	for line := range strings.Lines(string(out)) {
		port, lengths, _ := strings.Cut(strings.TrimSpace(line), "\t")
		for length := range strings.SplitSeq(lengths, ",") {
			size, err := strconv.Atoi(length)
			check(tb, err)
			if port == "443" || port == "5000" || port == "9001" {
				size = -size
			}
			sizes = append(sizes, int32(size))
		}
	}
	return sizes
}

func checkSizesEqualTsharks(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		got, expected := listSizes(readOne(t, readFile(t, path), Options{}).Records), runTshark(t, path, true)
		if !slices.Equal(got, expected) {
			t.Errorf("%s: the %d records differ from tshark's %d", path, len(got), len(expected))
		}
	}
}

func TestSizesEqualTsharks(t *testing.T) {
	ipv6 := writeTemp(t, rewriteFrames(t, readFile(t, "testdata/lab-1.pcap.gz"), convertToIPv6))
	dualStack := writeTemp(t, runWiresharkTool(t, "mergecap", "-w", "-", "testdata/lab-0.pcap.gz", ipv6))
	checkSizesEqualTsharks(t, "testdata/two-guards.pcap.gz", dualStack)
}

func TestPublicSizesEqualTsharks(t *testing.T) {
	paths, err := filepath.Glob(tracetest.Shared(t, "data/public/pcap") + "/*.pcap")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found %q and %v", paths, err)
	}
	checkSizesEqualTsharks(t, paths...)
}

func BenchmarkTargetCaptures(b *testing.B) {
	sim := newSimulator(client, guard)
	sim.seq[1] = 9 // an ordinary connection, which doesn't wrap around
	var packets []packet
	var next uint32 // the client's sequence number
	for range 5000 {
		sim.packets = nil
		sim.sendPage().send(1448, -4065, -4065, -int32(600+sim.rng.IntN(3000)))
		for i, p := range sim.packets {
			packets = append(packets, p)
			if p.from == client {
				next = p.seq + uint32(len(p.payload))
			} else if i%2 == 1 {
				packets = append(packets, packet{from: client, to: guard, time: p.time, seq: next, ack: true})
			}
		}
	}
	path, binary := b.TempDir()+"/long.pcap", speed.Binary(b)
	file := ethernet.encode(b, packets)
	check(b, os.WriteFile(path, file, 0o666))
	var expected []int32
	baseline := speed.CPU(func() { expected = runTshark(b, path, false) })
	if got := listSizes(readOne(b, file, Options{}).Records); !slices.Equal(got, expected) {
		b.Fatalf("the %d records differ from tshark's %d", len(got), len(expected))
	}
	elapsed := speed.Best(5, func() { speed.Run(b, binary, "features", "-j1", path, "-", "--set", "total") })
	megabytes := float64(len(file)) / 1e6
	speed.Report(b, speed.Row{
		Work: fmt.Sprintf("Captures to TLS records, %.0f MB", megabytes), Ours: fmt.Sprintf("%.0f MB/s", megabytes/elapsed.Seconds()),
		Baseline: fmt.Sprintf("tshark, %.0f MB/s", megabytes/baseline.Seconds()),
		Score:    float64(baseline) / float64(elapsed), Unit: "x", Must: 20, Aim: 50,
	})
}
