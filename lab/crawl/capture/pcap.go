package capture

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cellshift/cellshift/internal/format/capture"
	"github.com/cellshift/cellshift/internal/output"
)

const (
	segmentBytes          = 1448 // of TCP payload in an Ethernet frame
	headerBytes           = 40   // of IPv4 and TCP
	clientPort, guardPort = 49152, 9001
)

// A Recording is what a Tap carried during one load.
type Recording struct {
	start  time.Time
	chunks []chunk
}

// A chunk is one read from a socket, blanked.
type chunk struct {
	at       time.Duration
	link     int
	outgoing bool
	data     []byte
}

// Pcap returns the busiest links, at most so many, as a pcap file of raw IPv4.
// The other links carry tor's own business, such as directory requests. The
// addresses are made up, and the clock starts at zero.
func (r *Recording) Pcap(links int) []byte {
	sizes := map[int]int{}
	for _, c := range r.chunks {
		sizes[c.link] += len(c.data)
	}
	busiest := slices.SortedFunc(maps.Keys(sizes), func(a, b int) int { return cmp.Or(sizes[b]-sizes[a], a-b) })
	busiest = busiest[:min(links, len(busiest))]

	const magic, version, snapLength, rawIP = 0xa1b2c3d4, 2 | 4<<16, 65535, 101
	file := appendWords(nil, magic, version, 0, 0, snapLength, rawIP)
	sent := make([][2]uint32, len(busiest))
	for _, c := range r.chunks {
		k := slices.Index(busiest, c.link)
		if k < 0 {
			continue
		}
		from, to := 1, 0
		if c.outgoing {
			from, to = 0, 1
		}
		ports := [2]uint16{clientPort + uint16(k), guardPort}
		for payload := range slices.Chunk(c.data, segmentBytes) {
			size := uint32(headerBytes + len(payload))
			file = appendWords(file, uint32(c.at/time.Second), uint32(c.at%time.Second/time.Microsecond), size, size)
			packet := append([]byte{
				0x45, 0, byte(size >> 8), byte(size), 0, 0, 0x40, 0, 64, 6, 0, 0, 10, 0, 0, byte(1 + from), 10, 0, 0, byte(1 + to),
			}, make([]byte, headerBytes/2)...)
			tcp := packet[headerBytes/2:]
			binary.BigEndian.PutUint16(tcp, ports[from])
			binary.BigEndian.PutUint16(tcp[2:], ports[to])
			binary.BigEndian.PutUint32(tcp[4:], 1+sent[k][from])
			binary.BigEndian.PutUint32(tcp[8:], 1+sent[k][to])
			copy(tcp[12:], []byte{5 << 4, 0x18, 0xff, 0xff}) // no options; PSH and ACK; the window
			file = append(append(file, packet...), payload...)
			sent[k][from] += uint32(len(payload))
		}
	}
	return file
}

func appendWords(b []byte, words ...uint32) []byte {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint32(b, w)
	}
	return b
}

// FormatDirName returns the name of the directory for a label's captures, from which
// url.PathUnescape gives the label back. The empty label is the background's.
func FormatDirName(label string) string {
	if label == "" {
		return "background"
	}
	var name strings.Builder
	for i, r := range label {
		inside := i > 0 && i < len(label)-1
		plain := unicode.In(r, unicode.L, unicode.M, unicode.N) || r == '_' || inside && strings.ContainsRune(" .-+,", r)
		if plain && (i > 0 || !capture.IsBackground(label)) {
			name.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&name, "%%%02X", b)
		}
	}
	return name.String()
}

// Save writes a capture as LABEL/N.pcap under dir, and returns that name. It replaces no file.
func Save(dir, label string, n int, pcap []byte) (string, error) {
	if err := os.MkdirAll(filepath.Join(dir, FormatDirName(label)), 0o777); err != nil {
		return "", err
	}
	name := path.Join(FormatDirName(label), fmt.Sprint(n, ".pcap"))
	err := output.WriteNew(filepath.Join(dir, name), pcap)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s is in the place of the next capture; move it away", filepath.Join(dir, name))
	}
	return name, err
}
