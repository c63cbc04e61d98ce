package capture

import (
	"errors"
	"fmt"

	"github.com/gopacket/gopacket"
)

// A noTraceError is the reason why a valid capture file gives no trace. A
// Directory skips such a file and names it, whereas a damaged file fails the read.
type noTraceError struct{ error }

// ErrEmpty reports a capture with nothing to read.
var ErrEmpty error = noTraceError{errors.New("the capture is empty: it holds no whole TLS record")}

var errHeadersTruncated error = noTraceError{
	errors.New("its snap length truncates the IP or TCP headers; capture at least 96 bytes of each packet (tcpdump -s 96)"),
}

var errSequenceNumbers error = noTraceError{
	errors.New("its TCP sequence numbers count neither bytes nor packets, so most segments overlap; use the file as it was captured"),
}

func newNotTLSError(c *connection) error {
	content := "are not TLS"
	if c.isSnapped() {
		content = "show no TLS header and no cell-sized segment"
	}
	return noTraceError{fmt.Errorf("its largest connection carries %d bytes that %s, as over obfs4 or another pluggable transport; "+
		"only a direct connection to a guard can be read", c.countBytes(), content)}
}

// skippedFrames describes the frames that gave no TCP packet.
type skippedFrames struct {
	unknownLink         string // a link type that can't be decoded
	hasTruncatedHeaders bool
	otherCount          int                // frames of other protocols
	otherProtocol       gopacket.LayerType // of the last of those
}

// findCause returns why a capture has no TCP payload.
func (s *skippedFrames) findCause() error {
	switch {
	case s.unknownLink != "":
		return noTraceError{
			fmt.Errorf(`its link type is %s; capture on an Ethernet, loopback or raw IP interface, or on "any"`, s.unknownLink),
		}
	case s.hasTruncatedHeaders:
		return errHeadersTruncated
	case s.otherCount > 0:
		return noTraceError{fmt.Errorf("it holds no TCP payload, and %d packets of other protocols, such as %s; "+
			"capture the connection to the guard before it enters any tunnel", s.otherCount, s.otherProtocol)}
	}
	return ErrEmpty
}
