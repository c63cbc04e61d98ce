package capture

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/pcapgo"
)

// rewritePackets returns a pcap file over Ethernet with each of its packets edited.
func rewritePackets(t *testing.T, file []byte, edit func(frame []byte, info *gopacket.CaptureInfo) []byte) []byte {
	t.Helper()
	r, err := pcapgo.NewReader(bytes.NewReader(file))
	check(t, err)
	var out bytes.Buffer
	w := pcapgo.NewWriter(&out)
	check(t, w.WriteFileHeader(1<<18, ethernet.link))
	for {
		frame, info, err := r.ReadPacketData()
		if err != nil {
			return out.Bytes()
		}
		frame = edit(frame, &info)
		info.CaptureLength = len(frame)
		check(t, w.WritePacket(info, frame))
	}
}

func rewriteFrames(t *testing.T, file []byte, edit func(frame []byte) []byte) []byte {
	t.Helper()
	return rewritePackets(t, file, func(frame []byte, info *gopacket.CaptureInfo) []byte {
		frame = edit(frame)
		info.Length = len(frame)
		return frame
	})
}

func snapFrames(t *testing.T, file []byte, snap int) []byte {
	t.Helper()
	return rewritePackets(t, file, func(frame []byte, _ *gopacket.CaptureInfo) []byte { return frame[:min(snap, len(frame))] })
}

func TestPPPoE(t *testing.T) {
	file := rewriteFrames(t, ethernet.encode(t, newSimulator(client, guard).sendPage().packets), func(frame []byte) []byte {
		session := binary.BigEndian.AppendUint16([]byte{0x88, 0x64, 0x11, 0, 0, 1}, uint16(len(frame)-12))
		return slices.Concat(frame[:12], session, []byte{0, 0x21}, frame[14:])
	})
	checkSizes(t, "PPPoE", readOne(t, file, Options{}).Records, pageSizes)
}

func TestNamesWhyThereIsNoTrace(t *testing.T) {
	obfuscated := func(sizes ...int32) []packet {
		sim := newSimulator(client, guard).send(1448, 1500).send(1448, sizes...)
		for _, p := range sim.packets {
			for i := range p.payload {
				p.payload[i] = byte(sim.rng.Uint32())
			}
		}
		return sim.packets
	}
	long := obfuscated(slices.Repeat([]int32{-16000}, 50)...)
	lookup := newSimulator(netip.MustParseAddrPort("192.0.2.1:50001"), guard).send(1448, 200).send(1448, -300).packets
	page := newSimulator(client, guard).sendPage().packets
	constantSeq := slices.Repeat(page, 10)
	for i := range constantSeq {
		constantSeq[i].seq = 0
	}
	udp := rewriteFrames(t, ethernet.encode(t, page), func(frame []byte) []byte {
		frame[14+9] = 17
		return frame
	})
	for name, c := range map[string]struct {
		file     []byte
		expected string
	}{
		"short obfs4":          {ethernet.encode(t, obfuscated(-3000)), "not TLS, as over obfs4"},
		"long obfs4":           {ethernet.encode(t, long), "not TLS, as over obfs4"},
		"obfs4 beside TLS":     {ethernet.encode(t, slices.Concat(lookup, long)), "not TLS, as over obfs4"},
		"a tunnel":             {udp, "such as UDP"},
		"snapped obfs4":        {encoding{link: ethernet.link, snap: 54}.encode(t, long), "no cell-sized segment, as over obfs4"},
		"constant seq":         {ethernet.encode(t, constantSeq), "count neither bytes nor packets"},
		"less than TCP header": {encoding{link: ethernet.link, snap: 40}.encode(t, page), "snap length"},
	} {
		if _, err := Read(bytes.NewReader(c.file), Options{}, nil); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: got %v, expected %q", name, err, c.expected)
		}
	}
}
