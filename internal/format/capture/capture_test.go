package capture

import (
	"bytes"
	"compress/gzip"
	"errors"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
	"pgregory.net/rapid"

	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func checkSizes(t *testing.T, what any, records []Record, expected []int32) {
	t.Helper()
	if got := listSizes(records); !slices.Equal(got, expected) {
		t.Errorf("%v: got %v, expected %v", what, got, expected)
	}
}

func TestLayouts(t *testing.T) {
	v6 := newSimulator(netip.MustParseAddrPort("[2001:db8::1]:50000"), netip.MustParseAddrPort("[2001:db8::2]:443"))
	for _, sim := range []*simulator{newSimulator(client, guard).sendPage(), v6.sendPage()} {
		for _, link := range []layers.LinkType{
			layers.LinkTypeEthernet, layers.LinkTypeLinuxSLL, layers.LinkTypeLinuxSLL2, layers.LinkTypeNull, layers.LinkTypeRaw,
		} {
			for _, l := range []encoding{{link: link}, {link: link, ng: true}} {
				checkSizes(t, l, readOne(t, l.encode(t, sim.packets), Options{}).Records, pageSizes)
			}
		}
	}
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, err := z.Write(encoding{link: layers.LinkTypeRaw, ng: true}.encode(t, v6.packets))
	check(t, errors.Join(err, z.Close()))
	visit := readOne(t, packed.Bytes(), Options{})
	checkSizes(t, "gzip", visit.Records, pageSizes)
	checkSizes(t, "payloads", visit.Payloads, []int32{536, -1448, -1448, -1448, -1378, 1448, 138, -536})
	if got := visit.Records[1].Time; got != 3000 {
		t.Errorf("a record in three segments came after %d µs, expected the third's 3000", got)
	}
}

func TestReorderingAndRetransmissionChangeNothing(t *testing.T) {
	tracetest.Property(t, func(rt *rapid.T) {
		sim, expected := newSimulator(client, guard), []int32(nil)
		for _, size := range rapid.SliceOfN(rapid.Int32Range(1, 300), 1, 8).Draw(rt, "sizes") {
			size *= rapid.SampledFrom([]int32{1, -1}).Draw(rt, "direction")
			sim.send(rapid.IntRange(1, 400).Draw(rt, "mss"), size, size, size)
			expected = append(expected, size, size, size)
		}
		clean := readOne(t, ethernet.encode(t, sim.packets), Options{})
		if !slices.Equal(listSizes(clean.Records), expected) {
			rt.Fatalf("got %v, expected %v", listSizes(clean.Records), expected)
		}
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "seed"), 0))
		messy := slices.Clone(sim.packets)
		for i, p := range sim.packets[1:] {
			// Sent again later, with other bounds.
			if before := sim.packets[i]; before.from == p.from && rng.IntN(3) == 0 {
				skip := rng.IntN(len(before.payload))
				p.seq, p.payload = before.seq+uint32(skip), slices.Concat(before.payload[skip:], p.payload)
				p.time += rng.Int64N(1e9) + 1000
				messy = append(messy, p)
			}
		}
		rng.Shuffle(len(messy), func(i, j int) { messy[i], messy[j] = messy[j], messy[i] })
		if got := readOne(t, ethernet.encode(t, messy), Options{}); !reflect.DeepEqual(got, clean) {
			rt.Fatalf("got %v, expected %v", got, clean)
		}
	})
}

func TestSegmentsThatOvertakeEachOther(t *testing.T) {
	p := newSimulator(client, guard).sendPage().packets
	p[1].time, p[4].time = p[4].time, p[1].time
	p[1], p[4] = p[4], p[1]
	checkSizes(t, "swapped", readOne(t, ethernet.encode(t, p), Options{}).Records, pageSizes)
}

func TestMissingParts(t *testing.T) {
	p := newSimulator(client, guard).sendPage().packets
	// Ciphertext that looks like a header, before the first real one.
	copy(p[2].payload[100:], []byte{23, 3, 3, 0, 50})
	copy(p[2].payload[200:], []byte{23, 3, 3, 60, 0})
	checkSizes(t, "starting in a record", readOne(t, ethernet.encode(t, p[2:]), Options{}).Records, pageSizes[2:])
	checkSizes(t, "ending in a record", readOne(t, ethernet.encode(t, p[:6]), Options{}).Records, pageSizes[:5])
	for lost, expected := range map[int][]int32{2: {531, -1111, -531, 531, 1045, -531}, 3: {531, -531, 531, 1045, -531}} {
		var notes trace.Notes
		visits, err := Read(bytes.NewReader(ethernet.encode(t, slices.Delete(slices.Clone(p), lost, lost+1))), Options{}, &notes)
		check(t, err)
		checkSizes(t, lost, visits[0].Records, expected)
		if notes.Counts()[NoteGaps] != 1 {
			t.Errorf("a lost segment gave the notes %q", notes.Lines())
		}
	}
}

func TestTruncatedFileKeepsItsWholeRecordsAndSaysSo(t *testing.T) {
	p := newSimulator(client, guard).sendPage().packets
	for _, l := range []encoding{ethernet, {link: layers.LinkTypeEthernet, ng: true}} {
		file := l.encode(t, p)
		for size := len(l.encode(t, p[:len(p)-1])) + 1; size < len(file)-8; size++ {
			var notes trace.Notes
			visits, err := Read(bytes.NewReader(file[:size]), Options{}, &notes)
			check(t, err)
			checkSizes(t, size, visits[0].Records, pageSizes[:6])
			if !visits[0].IsTruncated || notes.Counts()[NoteTruncated] != 1 {
				t.Fatalf("%+v cut at %d of %d gave the notes %q", l, size, len(file), notes.Lines())
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	p := newSimulator(client, guard).sendPage().packets
	for expected, files := range map[string][][]byte{
		"is empty":         {nil, ethernet.encode(t, nil), ethernet.encode(t, p[1:2]), encoding{ng: true}.encode(t, nil)},
		"neither pcap nor": {[]byte("0.1\t1\n")},
		"snap length":      {encoding{link: layers.LinkTypeEthernet, snap: 40}.encode(t, p)},
		"link type is 105": {encoding{link: layers.LinkTypeIEEE802_11}.encode(t, p)},
	} {
		for _, file := range files {
			if _, err := Read(bytes.NewReader(file), Options{}, nil); err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("got %v, expected %q", err, expected)
			}
		}
	}
}

func TestWhichEndIsTheClient(t *testing.T) {
	for _, c := range []struct {
		client, guard string
		syn           bool
	}{
		{"192.0.2.1:443", "10.0.0.1:60000", true},
		{"192.0.2.1:1025", "10.0.0.1:9001", false},
		{"10.0.0.1:1025", "192.0.2.1:60000", false},
		{"127.0.0.1:40000", "127.0.0.1:5000", false},
	} {
		sim := newSimulator(netip.MustParseAddrPort(c.client), netip.MustParseAddrPort(c.guard))
		if c.syn {
			sim.packets = []packet{{from: sim.ends[0], to: sim.ends[1], seq: sim.seq[0] - 1, syn: true, time: sim.now}}
		}
		file := ethernet.encode(t, sim.send(1448, -531).send(1448, 1045).packets)
		checkSizes(t, c, readOne(t, file, Options{}).Records, []int32{-531, 1045})
	}
}

func TestSplitAtIdleGaps(t *testing.T) {
	sim := newSimulator(client, guard).sendPage()
	sim.now += 5e9
	file := ethernet.encode(t, sim.sendPage().packets)
	visits, err := Read(bytes.NewReader(file), Options{Split: 5 * time.Second}, nil)
	if err != nil || len(visits) != 2 || !reflect.DeepEqual(visits[0], visits[1]) {
		t.Errorf("got %v and %v, expected two equal visits", visits, err)
	}
	checkSizes(t, "a longer gap", readOne(t, file, Options{Split: 6 * time.Second}).Records, slices.Repeat(pageSizes, 2))
}

func TestCells(t *testing.T) {
	for expected, sizes := range map[string][]int32{
		"+---------+": {531, -4065, -17 - 9*514 + 4048, 531},
		"+---++":      {538, -24 - 3*514, 24 + 2*514},
		"+-------":    {32, 544, -32, -3616},
	} {
		sim := newSimulator(client, guard)
		for _, size := range sizes {
			sim.send(1448, size)
		}
		got := ""
		for _, c := range readOne(t, ethernet.encode(t, sim.packets), Options{}).Cells {
			got += string("- +"[c.Dir+1])
		}
		if got != expected {
			t.Errorf("%v gave %s, expected %s", sizes, got, expected)
		}
	}
}

func FuzzRead(f *testing.F) {
	p := newSimulator(client, guard).send(7, 20, 3).send(40, -30, -31).packets
	for _, l := range []encoding{
		ethernet, {link: layers.LinkTypeLinuxSLL2}, {link: layers.LinkTypeNull}, {link: layers.LinkTypeLinuxSLL, ng: true},
	} {
		f.Add(l.encode(f, p))
	}
	for _, snap := range []int{44, 54, 64} {
		f.Add(encoding{link: layers.LinkTypeEthernet, snap: snap}.encode(f, newSimulator(client, guard).sendPage().packets))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		visits, _ := Read(bytes.NewReader(file), Options{Split: time.Hour}, nil)
		for _, v := range visits {
			check(t, (&trace.Trace{Cells: v.Cells}).Check())
			if len(v.Records) == 0 || len(v.Records) > 10*len(file) {
				t.Errorf("%d records came from %d bytes", len(v.Records), len(file))
			}
		}
	})
}
