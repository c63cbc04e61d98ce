package stream

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/cellshift/cellshift/internal/format/jsonl"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/trace"
)

// Version is the version of the messages.
const Version = "1"

// The headers of a message, beside Nats-Msg-Id.
const (
	VersionHeader  = "Cellshift-Version"
	BodyHeader     = "Cellshift-Body"
	PositionHeader = "Cellshift-Position"
	LabelHeader    = "Cellshift-Label" // percent-encoded
	RelayHeader    = "Cellshift-Relay" // percent-encoded
)

// A Body is a form that a message's body takes.
type Body string

// The forms of a body.
const (
	Record Body = "record" // what trace.Trace.UnmarshalBinary reads
	JSON   Body = "json"   // one line of the JSON lines format
	Sealed Body = "sealed" // a study's encrypted shard
)

// A Message is one trace, or one sealed shard, ready to be published.
type Message struct {
	ID       string
	Body     Body
	Position trace.Position
	Label    string
	Relay    string
	Data     []byte
}

// getMaxSize bounds the size of m with its headers, and with what a stream stores
// beside them and the subject.
func (m *Message) getMaxSize() int {
	return len(m.Data) + 3*(len(m.Label)+len(m.Relay)) + len(m.ID) + 256
}

// ErrStudy reports an opened trace of a study on its way to a stream.
var ErrStudy = errors.New("a study's traces are never published to NATS unsealed; write them to a file")

// Encode appends a message for each trace to dst, without ids.
func Encode(dst []Message, traces []trace.Trace, body Body) ([]Message, error) {
	var data []byte
	for i := range traces {
		t := &traces[i]
		if t.FromStudy() {
			return nil, ErrStudy
		}
		data = data[:0]
		if body == JSON {
			data = jsonl.Append(data, t)
		} else {
			data = trace.AppendRecord(data, t)
		}
		dst = append(dst, Message{Body: body, Position: t.Position, Label: t.Label, Relay: t.Relay, Data: bytes.Clone(data)})
	}
	return dst, nil
}

// NumberedID is the id of the nth message from a source. A Reader remembers
// such ids in a bit each.
func NumberedID(source string, n uint64) string { return source + "." + strconv.FormatUint(n, 10) }

// ContentID is an id that any worker of a group gives to the same result.
func ContentID(group string, data []byte) string {
	h := sha256.New()
	h.Write([]byte(group + "\n"))
	h.Write(data)
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// A header is reused from one message to the next.
type header struct {
	fields nats.Header
	values [6][1]string
}

// encode returns the headers of m, and their size on the wire.
func (h *header) encode(m *Message) (nats.Header, int) {
	if h.fields == nil {
		h.fields = nats.Header{}
	}
	position := m.Position.String()
	if m.Body == Sealed {
		position = ""
	}
	size := len("NATS/1.0\r\n\r\n")
	for i, field := range [...][2]string{
		{nats.MsgIdHdr, m.ID}, {VersionHeader, Version}, {BodyHeader, string(m.Body)}, {PositionHeader, position},
		{LabelHeader, percentEncode(m.Label)}, {RelayHeader, percentEncode(m.Relay)},
	} {
		switch previous := h.values[i][0]; {
		case field[1] == "":
			delete(h.fields, field[0])
		case previous == "":
			h.fields[field[0]] = h.values[i][:]
		}
		h.values[i][0] = field[1]
		if field[1] != "" {
			size += len(field[0]) + len(": \r\n") + len(field[1])
		}
	}
	return h.fields, size
}

func percentEncode(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// ErrSealed reports a message that only a study's secret key opens.
var ErrSealed = option.Errorf("the traces are sealed; give the study's secret key with {identity} FILE")

// Decode returns the trace in a message, for subscribers that use nats.go.
func Decode(h nats.Header, data []byte) (trace.Trace, error) {
	var b trace.Batch
	if err := addTrace(&b, h, data); err != nil {
		return trace.Trace{}, err
	}
	return b.Traces[0], nil
}

func addTrace(b *trace.Batch, h nats.Header, data []byte) error {
	if version := h.Get(VersionHeader); version != Version {
		return fmt.Errorf("a message of version %.20q, but this release reads version %s; upgrade cellshift", version, Version)
	}
	switch body := Body(h.Get(BodyHeader)); {
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("the body is empty")
	case body == Record:
		rest, err := b.AddRecord(data)
		if len(rest) > 0 {
			return errors.New("bytes follow the trace record")
		}
		return err
	case body == JSON:
		return jsonl.Add(b, data)
	case body == Sealed:
		return ErrSealed
	default:
		return fmt.Errorf("unknown body %.20q; upgrade cellshift", body)
	}
}
