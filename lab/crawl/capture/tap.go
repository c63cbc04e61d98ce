// Package capture records a tor client's connections to its guards without any
// privilege, by being the client's HTTPS proxy. It keeps the time, direction and
// TLS record headers of what passes, and nothing else.
package capture

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// User is the user name in every Tap's credentials.
const User = "cellshift"

// A DialFunc connects to "host:port".
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// A Tap is a proxy that can record what it carries.
type Tap struct {
	// Credentials is the value for tor's HTTPSProxyAuthenticator. The tap
	// serves nobody who lacks it.
	Credentials string

	dial DialFunc

	mu        sync.Mutex
	links     int
	recording *Recording
}

// New returns a Tap that reaches relays through dial.
func New(dial DialFunc) *Tap { return &Tap{Credentials: User + ":" + rand.Text(), dial: dial} }

// Start begins a recording, in place of any that is running.
func (t *Tap) Start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recording = &Recording{start: time.Now()}
}

// Stop ends the recording and returns it.
func (t *Tap) Stop() *Recording {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.recording
	t.recording = nil
	return r
}

// Carry answers one connection from tor, until either side or the context ends.
func (t *Tap) Carry(ctx context.Context, client net.Conn) {
	const maxRequest = 4096
	request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(client, maxRequest)))
	if err != nil || request.Method != http.MethodConnect {
		return
	}
	expected := "Basic " + base64.StdEncoding.EncodeToString([]byte(t.Credentials))
	if subtle.ConstantTimeCompare([]byte(request.Header.Get("Proxy-Authorization")), []byte(expected)) != 1 {
		return
	}
	relay, err := t.dial(ctx, "tcp", request.Host)
	if err != nil {
		return // tor takes the closed connection as the relay's refusal
	}
	defer relay.Close()
	if _, err := io.WriteString(client, "HTTP/1.0 200 OK\r\n\r\n"); err != nil {
		return
	}
	t.mu.Lock()
	t.links++
	link := t.links
	t.mu.Unlock()
	join(client, relay, &stream{tap: t, link: link, outgoing: true}, &stream{tap: t, link: link})
}

// join copies each connection to the other until one ends, and closes both.
// What a sends is also written to fromA, and what b sends to fromB.
func join(a, b net.Conn, fromA, fromB io.Writer) {
	carry := func(dst, src net.Conn, seen io.Writer) {
		_, _ = io.Copy(dst, io.TeeReader(src, seen)) // either end learns of a failure by the close
		_ = dst.Close()
	}
	var back sync.WaitGroup
	back.Go(func() { carry(a, b, fromB) })
	carry(b, a, fromA)
	back.Wait()
}

// A stream follows the TLS records in one direction of a link from its first
// byte, so it knows the headers wherever a recording starts.
type stream struct {
	tap      *Tap
	link     int
	outgoing bool

	header [5]byte
	have   int // bytes of the header so far
	body   int // bytes left of the record's body
}

func (s *stream) Write(p []byte) (int, error) {
	blank := make([]byte, len(p))
	for i := 0; i < len(p); {
		if s.body > 0 {
			n := min(s.body, len(p)-i)
			i, s.body = i+n, s.body-n
			continue
		}
		blank[i], s.header[s.have] = p[i], p[i]
		i++
		s.have++
		if s.have == len(s.header) {
			s.have, s.body = 0, int(binary.BigEndian.Uint16(s.header[3:]))
		}
	}
	s.tap.mu.Lock()
	defer s.tap.mu.Unlock()
	if r := s.tap.recording; r != nil {
		r.chunks = append(r.chunks, chunk{time.Since(r.start), s.link, s.outgoing, blank})
	}
	return len(p), nil
}
