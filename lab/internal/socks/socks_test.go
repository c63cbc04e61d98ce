package socks

import (
	"bytes"
	"io"
	"strings"
	"testing"
)

// A script is a connection whose other end has said all that it will.
type script struct {
	*bytes.Reader
	replies bytes.Buffer
}

func (s *script) Write(p []byte) (int, error) { return s.replies.Write(p) }

func said(text string) *script { return &script{Reader: bytes.NewReader([]byte(text))} }

const (
	anonymous = "\x05\x01\x00"
	loggedIn  = "\x05\x02\x00\x02" + "\x01\x02me\x01x"
	connect   = "\x05\x01\x00"
)

var requests = map[string]Request{
	anonymous + connect + "\x03\x06a.test\x01\xbb":                       {Host: "a.test", Port: 443},
	loggedIn + connect + "\x01\x0a\x00\x00\x01\x00\x50":                  {Credentials: Credentials{"me", "x"}, Host: "10.0.0.1", Port: 80},
	anonymous + connect + "\x04" + strings.Repeat("\x00", 15) + "\x0122": {Host: "::1", Port: 0x3232},
}

func TestAcceptLeavesEarlyData(t *testing.T) {
	for text, expected := range requests {
		conn := said(text + "early")
		got, err := Accept(conn)
		rest, _ := io.ReadAll(conn)
		if got != expected || err != nil || string(rest) != "early" {
			t.Errorf("%q: got %+v and %v, leaving %q", text, got, err, rest)
		}
		for size := range len(text) {
			if _, err := Accept(said(text[:size])); err == nil {
				t.Errorf("accepted %q", text[:size])
			}
		}
	}
}

func TestAcceptRefuses(t *testing.T) {
	for name, text := range map[string]string{
		"SOCKS 4":         "\x04\x01\x00\x50\x0a\x00\x00\x01\x00",
		"no method":       "\x05\x00",
		"only GSSAPI":     "\x05\x01\x01",
		"login version":   "\x05\x01\x02" + "\x05\x01a\x01b" + connect + "\x03\x01a\x00\x50",
		"BIND":            anonymous + "\x05\x02\x00\x03\x01a\x00\x50",
		"kind of address": anonymous + connect + "\x09\x00\x50",
		"no host":         anonymous + connect + "\x03\x00\x00\x50",
		"line in a host":  anonymous + connect + "\x03\x03a\nb\x00\x50",
		"port 0":          anonymous + connect + "\x03\x01a\x00\x00",
	} {
		if got, err := Accept(said(text)); err == nil {
			t.Errorf("%s: accepted as %+v", name, got)
		}
	}
}

// FuzzAccept holds that what is accepted is sent on unchanged, and that no input is read for long.
func FuzzAccept(f *testing.F) {
	for text := range requests {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const longest = 257 + 513 + 262
		conn := said(text)
		request, err := Accept(conn)
		if read := len(text) - conn.Len(); read > longest {
			t.Errorf("read %d bytes", read)
		}
		if err != nil {
			return
		}
		server := said("\x05\x02\x01\x00")
		if request.Credentials == (Credentials{}) {
			server = said("\x05\x00")
		}
		if err := Send(server, request); err != nil {
			t.Fatal(err)
		}
		if again, err := Accept(said(server.replies.String())); again != request || err != nil {
			t.Errorf("%+v became %+v: %v", request, again, err)
		}
	})
}

func FuzzReadAnswer(f *testing.F) {
	f.Add("\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
	f.Add("\x05\x00\x00\x03\x05ab")
	f.Fuzz(func(t *testing.T, text string) {
		status, err := ReadAnswer(said(text))
		if status == Granted && (err != nil || !strings.HasPrefix(text, "\x05\x00")) {
			t.Errorf("granted by %q: %v", text, err)
		}
	})
}
