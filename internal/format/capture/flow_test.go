package capture

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

var (
	secondGuard = netip.MustParseAddrPort("203.0.113.9:8443")
	webServer   = netip.MustParseAddrPort("203.0.113.5:443")
)

func readFile(tb testing.TB, path string) []byte {
	tb.Helper()
	file, err := os.ReadFile(path)
	check(tb, err)
	return file
}

// countCells returns the numbers of outgoing and incoming cells.
func countCells(v Visit) (counts [2]int) {
	for _, c := range v.Cells {
		counts[(1-c.Dir)/2]++
	}
	return counts
}

func parseFlow(t *testing.T, text string) (opt Options) {
	t.Helper()
	check(t, opt.Flow.Set(text))
	return opt
}

func TestCapturesAsPeopleTakeThem(t *testing.T) {
	for name, expected := range map[string]struct {
		cellCounts [2]int
		note       string
	}{
		"snap-64":              {[2]int{45, 192}, NoteEstimated},
		"two-guards":           {[2]int{24, 70}, NoteMerged},
		"stray-https":          {[2]int{12, 36}, NoteOthers},
		"nat-twin":             {[2]int{12, 41}, NoteNATCopies},
		"shadow-eth0":          {[2]int{8, 35}, ""},
		"shadow-byte-numbered": {[2]int{8, 35}, ""},
	} {
		for _, opt := range []Options{{}, parseFlow(t, "all")} {
			var notes trace.Notes
			visits, err := Read(bytes.NewReader(readFile(t, "testdata/"+name+".pcap.gz")), opt, &notes)
			check(t, err)
			note := strings.TrimSuffix(strings.Join(notes.Lines(), "\n"), ": 1")
			if got := countCells(visits[0]); got != expected.cellCounts || note != expected.note {
				t.Errorf("%s, flow %q: got %v cells and the notes %q; expected %v", name, &opt.Flow, got, note, expected)
			}
		}
	}
}

func TestFlowSelectsConnections(t *testing.T) {
	tor := newSimulator(client, guard).sendPage().packets
	web := newSimulator(client, webServer).send(1448, 200).send(1448, -16000, -16000).packets
	second := newSimulator(client, secondGuard)
	second.now += 1e9
	file := ethernet.encode(t, slices.Concat(web, tor, second.send(1448, 531, 531).send(1448, -531).packets))
	secondSizes := []int32{531, 531, -531}
	bothSizes := slices.Concat(pageSizes, secondSizes)

	checkSizes(t, "default", readOne(t, file, Options{}).Records, bothSizes)
	for text, expected := range map[string][]int32{
		"largest": pageSizes, "ALL": bothSizes, "client=192.0.2.1": bothSizes, "3": secondSizes, ":8443": secondSizes,
		"198.51.100.7": pageSizes, "203.0.113.5:443": {200, -16000, -16000},
	} {
		checkSizes(t, text, readOne(t, file, parseFlow(t, text)).Records, expected)
	}
	for _, text := range []string{"4", ":1", "client=10.0.0.1"} {
		_, err := Read(bytes.NewReader(file), parseFlow(t, text), nil)
		if err == nil || !strings.Contains(err.Error(), "no TLS connection matches") {
			t.Errorf("flow %s gave %v", text, err)
		}
	}
}

func TestEachConnectionHasItsOwnFramingAndPartialCell(t *testing.T) {
	first := newSimulator(client, guard).send(1448, 531, 531).send(1448, -4065)
	second := newSimulator(netip.MustParseAddrPort("[2001:db8::1]:50000"), netip.MustParseAddrPort("[2001:db8::2]:443"))
	second.now = first.now
	second.send(1448, -538).send(1448, slices.Repeat([]int32{538}, 100)...)
	first.now = second.now
	first.send(1448, -81)

	var got []int8
	for _, c := range readOne(t, ethernet.encode(t, slices.Concat(first.packets, second.packets)), Options{}).Cells {
		got = append(got, c.Dir)
	}
	expected := slices.Concat([]int8{1, 1}, slices.Repeat([]int8{-1}, 8), slices.Repeat([]int8{1}, 100), []int8{-1})
	if !slices.Equal(got, expected) {
		t.Errorf("got %v, expected %v", got, expected)
	}
}

func TestSmallTorConnectionsAreMerged(t *testing.T) {
	page := newSimulator(client, guard).sendPage().packets
	for name, sizes := range map[string][]int32{
		"one padding cell": {-531},
		"a new connection": {312, -122, -1, -23, -600, -281, -69, 1, 69, 28, -74, -74, -2050, 531, 531, -531},
	} {
		second := newSimulator(client, secondGuard)
		second.now += 1e9
		for _, size := range sizes {
			second.send(1448, size)
		}
		file := ethernet.encode(t, slices.Concat(page, second.packets))
		checkSizes(t, name, readOne(t, file, Options{}).Records, slices.Concat(pageSizes, sizes))
	}
}

func TestHTTPSIsLeftOut(t *testing.T) {
	page := newSimulator(client, guard).sendPage().packets
	connections := map[string][]int32{
		"a cell-sized record each way": {531, -531, 90, -4000},
		"cell-sized requests":          {531, -900, 531, -900, 531, -900, 531, -900},
		"a download in 16 KiB blocks":  {-16408, -16408, -16408, -16408},
	}
	for name, sizes := range connections {
		web := newSimulator(client, webServer)
		for _, size := range sizes {
			web.send(1448, size)
		}
		for _, snap := range []int{0, 54, 96} {
			file := encoding{link: ethernet.link, snap: snap}.encode(t, slices.Concat(page, web.packets))
			if got := countCells(readOne(t, file, Options{})); got != [2]int{4, 12} {
				t.Errorf("%s, snap length %d: got %v cells, expected the page's", name, snap, got)
			}
		}
	}
}

func TestRandomRecordSizesAreSeldomLikeTor(t *testing.T) {
	const connectionCount = 20_000
	rng := rand.New(rand.NewPCG(1, 1))
	torCount := 0
	for range connectionCount {
		var records [2][]event
		for i := range records {
			for range 1 + rng.IntN(20) {
				records[i] = append(records[i], event{size: 20 + rng.Int32N(1<<(8+rng.IntN(7)))})
			}
		}
		if _, isTor := detectFraming(records[0], records[1]); isTor {
			torCount++
		}
	}
	t.Logf("%d of %d are like Tor", torCount, connectionCount)
	if torCount > connectionCount/1000 {
		t.Errorf("%d of %d connections are like Tor; expected at most 0.1%%", torCount, connectionCount)
	}
}

func TestSeveralClientsAreRefused(t *testing.T) {
	// Both use the same guard and sequence numbers, as in a simulator.
	other := newSimulator(netip.MustParseAddrPort("192.0.2.2:50000"), guard)
	other.rng = rand.New(rand.NewPCG(3, 4))
	other.send(1448, 531).send(1448, -531)
	file := ethernet.encode(t, slices.Concat(newSimulator(client, guard).sendPage().packets, other.packets))
	_, err := Read(bytes.NewReader(file), Options{}, nil)
	if err == nil || !strings.Contains(err.Error(), "option flow client=ADDRESS") ||
		!strings.Contains(err.Error(), "2: client B to port 9001, 2 records") || strings.Contains(err.Error(), "192.") {
		t.Errorf("two clients gave %v", err)
	}
	checkSizes(t, "the second client", readOne(t, file, parseFlow(t, "client=192.0.2.2")).Records, []int32{531, -531})
}

// addNATCopies returns packets with the copy of each that is seen outside a NAT. Outside, outgoing segments are split in two.
func addNATCopies(packets []packet, outside netip.Addr) (all []packet) {
	const delay = 20_000
	for _, p := range packets {
		translated := p
		if p.from.Addr() != client.Addr() {
			translated.to, translated.time = netip.AddrPortFrom(outside, p.to.Port()+7), p.time-delay
			all = append(all, translated, p)
			continue
		}
		translated.from, translated.time = netip.AddrPortFrom(outside, p.from.Port()+7), p.time+delay
		rest, half := translated, len(p.payload)/2
		translated.payload, rest.payload, rest.seq = p.payload[:half], p.payload[half:], p.seq+uint32(half)
		all = append(all, p, translated, rest)
	}
	return all
}

func TestNATCopiesAreReadOnce(t *testing.T) {
	idle := newSimulator(netip.AddrPortFrom(client.Addr(), 50001), secondGuard).send(1448, -531)
	packets := slices.Concat(newSimulator(client, guard).sendPage().sendPage().packets, idle.packets)
	withCopies := addNATCopies(packets, netip.MustParseAddr("192.0.2.200"))
	for _, snap := range []int{0, 54, 96} {
		e := encoding{link: ethernet.link, snap: snap}
		expected := readOne(t, e.encode(t, packets), Options{})
		if got := readOne(t, e.encode(t, withCopies), Options{}); !reflect.DeepEqual(got, expected) {
			t.Errorf("snap length %d: got %v, expected %v", snap, got, expected)
		}
	}
}

func TestPacketNumbersGiveTheSameRecordsAsByteNumbers(t *testing.T) {
	packets := newSimulator(client, guard).sendPage().sendPage().packets
	numbered, numbers := slices.Clone(packets), map[netip.AddrPort]uint32{}
	for i, p := range numbered {
		numbers[p.from]++
		numbered[i].seq = numbers[p.from]
	}
	for name, edit := range map[string]func([]packet) []packet{
		"in order": func(p []packet) []packet { return p },
		"lost":     func(p []packet) []packet { return slices.Delete(p, 2, 3) },
		"retransmitted": func(p []packet) []packet {
			late := p[2]
			late.time = p[4].time + 1000
			return slices.Insert(slices.Delete(p, 2, 3), 4, late, late)
		},
	} {
		expected := readOne(t, ethernet.encode(t, edit(slices.Clone(packets))), Options{})
		if got := readOne(t, ethernet.encode(t, edit(slices.Clone(numbered))), Options{}); !reflect.DeepEqual(got, expected) {
			t.Errorf("%s: got %v, expected %v", name, got, expected)
		}
	}
}
