package capture

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/klauspost/compress/gzip"
)

const (
	magicNg   = "\x0a\x0d\x0d\x0a"
	magicGzip = "\x1f\x8b"
)

// The others are pcap's: microseconds and nanoseconds, in either byte order.
var magics = []string{magicNg, "\xd4\xc3\xb2\xa1", "\xa1\xb2\xc3\xd4", "\x4d\x3c\xb2\xa1", "\xa1\xb2\x3c\x4d"}

// Sniff reports whether a file that starts with head is a capture.
func Sniff(head []byte) bool { return len(head) >= 4 && slices.Contains(magics, string(head[:4])) }

var buffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 128<<10) }}

// readPackets adds each TCP packet of a capture to table. isTruncated reports
// that the file ends in the middle of a packet.
func readPackets(r io.Reader, d *decoder, table *connectionTable) (isTruncated bool, err error) {
	buffer := buffers.Get().(*bufio.Reader)
	buffer.Reset(r)
	defer buffers.Put(buffer)
	next, err := openPackets(buffer)
	for err == nil {
		var frame []byte
		var info gopacket.CaptureInfo
		var link layers.LinkType
		if frame, info, link, err = next(); err == nil {
			if p, ok := d.decode(frame, link, max(0, info.Length-info.CaptureLength)); ok {
				p.time = info.Timestamp.UnixNano()
				table.add(p)
			}
		} else if errors.Is(err, io.EOF) && info.CaptureLength > 0 {
			return true, nil // right after a packet's header
		}
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return true, nil
	case !errors.Is(err, io.EOF):
		return false, fmt.Errorf("can't be read as a capture: %w", err)
	}
	return false, nil
}

type nextFrame func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error)

func openPackets(r *bufio.Reader) (nextFrame, error) {
	head, err := r.Peek(4)
	if bytes.HasPrefix(head, []byte(magicGzip)) {
		z, zErr := gzip.NewReader(r)
		if zErr != nil {
			return nil, zErr
		}
		r = bufio.NewReader(z)
		head, err = r.Peek(4)
	}
	switch {
	case err != nil:
		return nil, err
	case !Sniff(head):
		return nil, errors.New("it is neither pcap nor pcapng")
	case string(head) == magicNg:
		ng, err := pcapgo.NewNgReader(r, pcapgo.NgReaderOptions{WantMixedLinkType: true})
		return func() (frame []byte, info gopacket.CaptureInfo, link layers.LinkType, err error) {
			if frame, info, err = ng.ZeroCopyReadPacketData(); err == nil {
				link, _ = info.AncillaryData[0].(layers.LinkType)
			}
			return frame, info, link, err
		}, err
	}
	classic, err := pcapgo.NewReader(r)
	return func() ([]byte, gopacket.CaptureInfo, layers.LinkType, error) {
		frame, info, err := classic.ZeroCopyReadPacketData()
		return frame, info, classic.LinkType(), err
	}, err
}

// A packet is what matters of one TCP packet.
type packet struct {
	from, to netip.AddrPort
	time     int64 // nanoseconds
	seq      uint32
	syn, ack bool
	size     int    // of the payload on the wire
	payload  []byte // shorter than size if the snap length truncated it
	// includesHeader is set if the snap length hides the TCP header's length, so that size includes the header.
	includesHeader bool
}

// A decoder decodes frames without allocating.
type decoder struct {
	ethernet  layers.Ethernet
	vlan      layers.Dot1Q
	pppoe     pppoe
	cooked    layers.LinuxSLL
	cooked2   layers.LinuxSLL2
	loopback  layers.Loopback
	ip4       layers.IPv4
	ip6       layers.IPv6
	extension layers.IPv6ExtensionSkipper
	packet    packet
	skippedFrames
}

func (d *decoder) getLinkLayer(frame []byte, link layers.LinkType) gopacket.DecodingLayer {
	switch link {
	case layers.LinkTypeEthernet:
		return &d.ethernet
	case layers.LinkTypeLinuxSLL:
		return &d.cooked
	case layers.LinkTypeLinuxSLL2:
		return &d.cooked2
	case layers.LinkTypeNull, layers.LinkTypeLoop:
		return &d.loopback
	case layers.LinkTypeRaw, layers.LinkTypeIPv4, layers.LinkTypeIPv6:
		if len(frame) > 0 && frame[0]>>4 == 6 {
			return &d.ip6
		}
		return &d.ip4
	}
	d.unknownLink = fmt.Sprintf("%d (%s)", link, link)
	return nil
}

// decode returns the frame's TCP packet, valid until the next call, if it has
// one. missingBytes is how much of the frame the snap length removed.
func (d *decoder) decode(frame []byte, link layers.LinkType, missingBytes int) (*packet, bool) {
	var from, to netip.Addr
	for layer := d.getLinkLayer(frame, link); layer != nil; {
		if layer.DecodeFromBytes(frame, gopacket.NilDecodeFeedback) != nil {
			d.hasTruncatedHeaders = d.hasTruncatedHeaders || missingBytes > 0
			break
		}
		switch l := layer.(type) {
		case *layers.IPv4:
			from, _ = netip.AddrFromSlice(l.SrcIP)
			to, _ = netip.AddrFromSlice(l.DstIP)
			// The IP length excludes link-layer padding. Segmentation offload can leave it 0.
			if length := int(binary.BigEndian.Uint16(frame[2:])); length > 0 {
				missingBytes = max(0, length-len(frame))
			}
		case *layers.IPv6:
			from, _ = netip.AddrFromSlice(l.SrcIP)
			to, _ = netip.AddrFromSlice(l.DstIP)
			missingBytes = max(0, len(l.Contents)+int(l.Length)-len(frame))
		}
		frame = layer.LayerPayload()
		switch next := layer.NextLayerType(); next {
		case layers.LayerTypeIPv4:
			layer = &d.ip4
		case layers.LayerTypeTCP:
			return &d.packet, d.decodeTCP(frame, from, to, missingBytes)
		case layers.LayerTypeIPv6:
			layer = &d.ip6
		case layers.LayerTypeDot1Q:
			layer = &d.vlan
		case layers.LayerTypeIPv6Routing, layers.LayerTypeIPv6Destination:
			layer = &d.extension
		case layers.LayerTypePPPoE:
			layer = &d.pppoe
		default:
			layer, d.otherProtocol = nil, next
			d.otherCount++
		}
	}
	return nil, false
}

// The limits of a TCP header's length (RFC 9293, section 3.1).
const minTCPHeader, maxTCPHeader = 20, 60

// decodeTCP fills d.packet, and reports whether it belongs to a stream.
// layers.TCP rejects a header whose options are truncated, as at a snap length of 64.
func (d *decoder) decodeTCP(data []byte, from, to netip.Addr, missingBytes int) bool {
	const seqEnd, offsetIndex, flagsIndex = 8, 12, 13
	const syn, rst, ack = 0x02, 0x04, 0x10
	const maxPacketSize = 1 << 19 // Linux's limit for segmentation offload
	if len(data) < seqEnd || missingBytes > maxPacketSize {
		d.hasTruncatedHeaders = d.hasTruncatedHeaders || missingBytes > 0
		return false
	}
	p := &d.packet
	*p = packet{
		from: netip.AddrPortFrom(from, binary.BigEndian.Uint16(data)), to: netip.AddrPortFrom(to, binary.BigEndian.Uint16(data[2:])),
		seq: binary.BigEndian.Uint32(data[4:]), size: len(data) + missingBytes, includesHeader: len(data) <= flagsIndex,
	}
	if p.includesHeader {
		return p.size >= minTCPHeader
	}
	headerLength, flags := 4*int(data[offsetIndex]>>4), data[flagsIndex]
	p.syn, p.ack = flags&syn != 0, flags&ack != 0
	p.size, p.payload = p.size-headerLength, data[min(headerLength, len(data)):]
	return headerLength >= minTCPHeader && p.size >= 0 && flags&rst == 0
}
