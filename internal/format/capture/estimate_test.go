package capture

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/internal/tracetest"
)

// runWiresharkTool runs editcap or mergecap, and returns the capture that it writes to standard output.
func runWiresharkTool(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), name, args...).Output()
	if len(out) == 0 { // it also fails on a truncated file, after writing all of it
		t.Fatalf("%s wrote nothing (make test installs it): %v", name, err)
	}
	return out
}

func writeTemp(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "capture")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

// convertToIPv6 replaces the IPv4 header of an Ethernet frame.
func convertToIPv6(frame []byte) []byte {
	ip4, prefix := frame[14:34], []byte{0x20, 1, 0x0d, 0xb8, 11: 0}
	ip6 := binary.BigEndian.AppendUint16([]byte{0x86, 0xdd, 0x60, 0, 0, 0}, binary.BigEndian.Uint16(ip4[2:])-20)
	return slices.Concat(frame[:12], ip6, []byte{6, 64}, prefix, ip4[12:16], prefix, ip4[16:20], frame[34:])
}

// measureError returns the relative errors of estimate's number of cells, summed over the directions, and of records.
func measureError(estimate, exact Visit) (cellError, recordError float64) {
	got, expected := countCells(estimate), countCells(exact)
	cellError = (math.Abs(float64(got[0]-expected[0])) + math.Abs(float64(got[1]-expected[1]))) / float64(len(exact.Cells))
	return cellError, math.Abs(float64(len(estimate.Records))/float64(len(exact.Records)) - 1)
}

func TestSnapLengthsOfEditcap(t *testing.T) {
	for _, name := range []string{"lab-0", "lab-1"} {
		ipv4 := rewriteFrames(t, readFile(t, "testdata/"+name+".pcap.gz"), func(frame []byte) []byte { return frame })
		exact := readOne(t, ipv4, Options{})
		for version, file := range map[string][]byte{"IPv4": ipv4, "IPv6": rewriteFrames(t, ipv4, convertToIPv6)} {
			path := writeTemp(t, file)
			for i, snap := range []int{64, 68, 96, 200} {
				format := []string{"pcap", "pcapng"}[i%2]
				estimate := readOne(t, runWiresharkTool(t, "editcap", "-F", format, "-s", strconv.Itoa(snap), path, "-"), Options{})
				if cellError, recordError := measureError(estimate, exact); cellError > 0.003 || recordError > 0.03 {
					t.Errorf("%s over %s, snap length %d: errors of %.3f in cells and %.3f in records",
						name, version, snap, cellError, recordError)
				}
				if !slices.Equal(estimate.Payloads, exact.Payloads) {
					t.Errorf("%s over %s, snap length %d: the payloads differ", name, version, snap)
				}
			}
		}
	}
}

func TestDuplicatesOfMergecapChangeNothing(t *testing.T) {
	const path = "testdata/lab-0.pcap.gz"
	for _, snap := range []string{"64", "262144"} {
		original := runWiresharkTool(t, "editcap", "-s", snap, path, "-")
		delayed := runWiresharkTool(t, "editcap", "-s", snap, "-t", "0.00005", path, "-")
		merged := runWiresharkTool(t, "mergecap", "-w", "-", writeTemp(t, original), writeTemp(t, delayed), writeTemp(t, original))
		if !reflect.DeepEqual(readOne(t, merged, Options{}), readOne(t, original, Options{})) {
			t.Errorf("snap length %s: three copies of each packet give another visit than one", snap)
		}
	}
}

func TestOffloadedPacketsWithNoIPLength(t *testing.T) {
	file := rewriteFrames(t, ethernet.encode(t, newSimulator(client, guard).send(9000, 531).send(9000, -4065, -81).packets),
		func(frame []byte) []byte {
			clear(frame[16:18])
			return frame
		})
	checkSizes(t, "snap length 96", readOne(t, snapFrames(t, file, 96), Options{}).Records, []int32{531, -4065, -81})
}

// TestEstimateError checks and logs the figures of docs/captures.md.
func TestEstimateError(t *testing.T) {
	sets := map[string][][]byte{}
	for _, file := range loadArchive(t, keywordLab) {
		sets["lab"] = append(sets["lab"], file)
	}
	paths, err := filepath.Glob(tracetest.Shared(t, "data/public/pcap") + "/*.pcap")
	check(t, err)
	for _, path := range paths {
		sets["public"] = append(sets["public"], runWiresharkTool(t, "editcap", "-F", "pcap", path, "-"))
	}

	var table strings.Builder
	for name, files := range sets {
		for _, snap := range []int{54, 64, 96, 256} {
			var cellSum, cellMax, recordSum, recordMax float64
			for _, file := range files {
				cellError, recordError := measureError(readOne(t, snapFrames(t, file, snap), Options{}), readOne(t, file, Options{}))
				cellSum, cellMax = cellSum+cellError, max(cellMax, cellError)
				recordSum, recordMax = recordSum+recordError, max(recordMax, recordError)
			}
			fileCount := float64(len(files))
			fmt.Fprintf(&table, "%d %s captures at %d: cells %.2f%% (at most %.2f%%), records %.1f%% (at most %.1f%%)\n",
				len(files), name, snap, 100*cellSum/fileCount, 100*cellMax, 100*recordSum/fileCount, 100*recordMax)
			if cellMax > 0.005 || recordMax > 0.11 {
				t.Errorf("%s at %d: errors of up to %.4f in cells and %.3f in records", name, snap, cellMax, recordMax)
			}
		}
	}
	t.Log("\n" + table.String())
}

func TestUnknownTCPHeaderLengthWithNoBareACKIsRefused(t *testing.T) {
	file := rewriteFrames(t, ethernet.encode(t, newSimulator(client, guard).sendPage().packets), convertToIPv6)
	_, err := Read(bytes.NewReader(snapFrames(t, file, 64)), Options{}, nil)
	if err == nil || !strings.Contains(err.Error(), "tcpdump -s 96") {
		t.Errorf("got %v", err)
	}
}
