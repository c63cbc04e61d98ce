package capture

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

func record(size int, filler byte) []byte {
	return append([]byte{23, 3, 3, byte(size >> 8), byte(size)}, bytes.Repeat([]byte{filler}, size)...)
}

func TestOnlyHeadersSurvive(t *testing.T) {
	records := func(filler byte) []byte {
		return slices.Concat(record(531, filler), record(0, filler), record(4065, filler), record(1, filler))
	}
	const before = 100 // bytes that pass before the recording starts
	for _, size := range []int{1, 3, 536, 5000} {
		tap := New(nil)
		busy, quiet := &stream{tap: tap, link: 2}, &stream{tap: tap, link: 1, outgoing: true}
		_, _ = busy.Write(records(0xee)[:before])
		tap.Start()
		_, _ = quiet.Write(record(531, 0xee))
		for part := range slices.Chunk(records(0xee)[before:], size) {
			_, _ = busy.Write(part)
		}
		reader, err := pcapgo.NewReader(bytes.NewReader(tap.Stop().Pcap(1)))
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		for packet := range gopacket.NewPacketSource(reader, reader.LinkType()).Packets() {
			tcp := packet.TransportLayer().(*layers.TCP)
			if flow := packet.NetworkLayer().NetworkFlow().String(); flow != "10.0.0.2->10.0.0.1" || tcp.SrcPort != guardPort ||
				int(tcp.Seq) != 1+len(got) || len(tcp.Payload) > segmentBytes {
				t.Fatalf("reads of %d: %v", size, packet)
			}
			got = append(got, tcp.Payload...)
		}
		if !bytes.Equal(got, records(0)[before:]) {
			t.Errorf("reads of %d: the capture holds %x", size, got)
		}
	}
}

func TestTapServesNoStranger(t *testing.T) {
	tap := New(func(context.Context, string, string) (net.Conn, error) {
		t.Error("it dialled")
		return nil, io.EOF
	})
	near, far := net.Pipe()
	defer near.Close()
	go func() { _, _ = io.WriteString(near, "CONNECT relay.test:9001 HTTP/1.0\r\n\r\n") }()
	tap.Carry(t.Context(), far)
}

func TestFolderIsOneSafeName(t *testing.T) {
	for _, label := range []string{"example.org", "café au lait", "..", ".hidden", "a/b\\c", "100%", "-rf", "a%2Fb", "x\n"} {
		name := FormatDirName(label)
		back, err := url.PathUnescape(name)
		if err != nil || back != label || filepath.Base(name) != name || strings.ContainsAny(name[:1], ".-") {
			t.Errorf("%q became %q", label, name)
		}
	}
}
