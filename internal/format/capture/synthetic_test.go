package capture

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

var (
	client = netip.MustParseAddrPort("192.0.2.1:50000")
	guard  = netip.MustParseAddrPort("198.51.100.7:9001")
)

// generateRecords returns records of these sizes with random bodies.
func generateRecords(rng *rand.Rand, sizes ...int32) (data []byte) {
	for _, size := range sizes {
		data = binary.BigEndian.AppendUint16(append(data, 23, 3, 3), uint16(size))
		for range size {
			data = append(data, byte(rng.Uint32()))
		}
	}
	return data
}

// A simulator generates the packets of one connection, a millisecond apart.
type simulator struct {
	ends    [2]netip.AddrPort // the client, then the guard
	seq     [2]uint32
	now     int64
	rng     *rand.Rand
	packets []packet
}

func newSimulator(client, guard netip.AddrPort) *simulator {
	// The guard's sequence numbers wrap around.
	return &simulator{ends: [2]netip.AddrPort{client, guard}, seq: [2]uint32{7, 1<<32 - 3000}, now: 1e18, rng: rand.New(rand.NewPCG(1, 2))}
}

// send sends a run of records in one direction, in segments of at most mss bytes.
func (sim *simulator) send(mss int, sizes ...int32) *simulator {
	end := 0
	var data []byte
	for _, size := range sizes {
		if size < 0 {
			end, size = 1, -size
		}
		data = append(data, generateRecords(sim.rng, size)...)
	}
	for len(data) > 0 {
		n := min(mss, len(data))
		sim.now += 1e6
		sent := packet{from: sim.ends[end], to: sim.ends[1-end], time: sim.now, seq: sim.seq[end], ack: true, payload: data[:n]}
		sim.packets = append(sim.packets, sent)
		sim.seq[end], data = sim.seq[end]+uint32(n), data[n:]
	}
	return sim
}

// sendPage sends a short load, whose records have the sizes in pageSizes.
func (sim *simulator) sendPage() *simulator {
	return sim.send(1448, 531).send(1448, -4065, -1111, -531).send(1448, 531, 1045).send(1448, -531)
}

var pageSizes = []int32{531, -4065, -1111, -531, 531, 1045, -531}

func encodeFrame(tb testing.TB, p packet, acked uint32, link layers.LinkType) []byte {
	tb.Helper()
	from, to := p.from.Addr().AsSlice(), p.to.Addr().AsSlice()
	var ip gopacket.SerializableLayer = &layers.IPv4{Version: 4, TTL: 9, Protocol: layers.IPProtocolTCP, SrcIP: from, DstIP: to}
	kind, family := []byte{8, 0}, byte(2)
	if p.from.Addr().Is6() {
		ip, kind, family = &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolTCP, SrcIP: from, DstIP: to}, []byte{0x86, 0xdd}, 30
	}
	tcp := &layers.TCP{
		SrcPort: layers.TCPPort(p.from.Port()), DstPort: layers.TCPPort(p.to.Port()),
		Seq: p.seq, Ack: acked, SYN: p.syn, ACK: p.ack, Window: 65535,
	}
	buffer := gopacket.NewSerializeBuffer()
	options := gopacket.SerializeOptions{FixLengths: true}
	if err := gopacket.SerializeLayers(buffer, options, ip, tcp, gopacket.Payload(p.payload)); err != nil {
		tb.Fatal(err)
	}
	header := map[layers.LinkType][]byte{
		layers.LinkTypeEthernet:  append(make([]byte, 12), kind...),
		layers.LinkTypeLinuxSLL:  append(make([]byte, 14), kind...),
		layers.LinkTypeLinuxSLL2: append(kind, make([]byte, 18)...),
		layers.LinkTypeNull:      {family, 0, 0, 0},
	}[link]
	return append(header, buffer.Bytes()...)
}

// An encoding is a way to store packets.
type encoding struct {
	link layers.LinkType
	ng   bool
	snap int
}

var ethernet = encoding{link: layers.LinkTypeEthernet}

func (l encoding) encode(tb testing.TB, packets []packet) []byte {
	tb.Helper()
	var file bytes.Buffer
	classic := pcapgo.NewWriter(&file)
	write, flush := classic.WritePacket, func() error { return nil }
	if l.ng {
		ng, err := pcapgo.NewNgWriter(&file, l.link)
		check(tb, err)
		write, flush = ng.WritePacket, ng.Flush
	} else {
		check(tb, classic.WriteFileHeader(1<<18, l.link))
	}
	sent := map[netip.AddrPort]uint32{}
	for _, p := range slices.Backward(packets) {
		sent[p.from] = p.seq
	}
	for _, p := range packets {
		sent[p.from] = p.seq + uint32(len(p.payload))
		data := encodeFrame(tb, p, sent[p.to], l.link)
		info := gopacket.CaptureInfo{Timestamp: time.Unix(0, p.time), Length: len(data), CaptureLength: len(data)}
		if l.snap > 0 {
			info.CaptureLength = min(l.snap, len(data))
		}
		check(tb, write(info, data[:info.CaptureLength]))
	}
	check(tb, flush())
	return file.Bytes()
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func listSizes(records []Record) (sizes []int32) {
	for _, r := range records {
		sizes = append(sizes, r.Size)
	}
	return sizes
}

func readOne(tb testing.TB, file []byte, opt Options) Visit {
	tb.Helper()
	visits, err := Read(bytes.NewReader(file), opt, nil)
	if err != nil || len(visits) != 1 {
		tb.Fatalf("got %d visits and %v", len(visits), err)
	}
	return visits[0]
}
