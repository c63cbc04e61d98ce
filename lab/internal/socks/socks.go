// Package socks speaks both sides of SOCKS 5 (RFC 1928 and 1929). It never reads
// past the end of a message, so data that a client sends early stays in its socket.
package socks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Version is the first byte of every SOCKS 5 connection.
const Version = 5

const (
	methodNone, methodPassword, methodRefused = 0, 2, 0xff
	passwordVersion                           = 1
	commandConnect                            = 1
	addressIPv4, addressName, addressIPv6     = 1, 3, 4
)

// A Status is a server's answer to a Request.
type Status byte

// The statuses that are used here.
const (
	Granted            Status = 0
	Failure            Status = 1
	NotAllowed         Status = 2
	Refused            Status = 5
	CommandUnsupported Status = 7
	AddressUnsupported Status = 8
)

// Credentials are a user name and a password, each of at most 255 bytes.
type Credentials struct{ User, Password string }

// A Request asks for a connection.
type Request struct {
	Credentials        // empty if the client gave none
	Host        string // a name or an IP address
	Port        uint16
}

// Target returns "host:port".
func (r Request) Target() string { return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))) }

// ErrMalformed reports bytes that are not the message that was due.
var ErrMalformed = errors.New("malformed SOCKS 5 message")

// A reader keeps its first error, and gives zeros from then on.
type reader struct {
	io.Reader
	err error
}

func (r *reader) bytes(n int) []byte {
	field := make([]byte, n)
	if r.err == nil {
		_, r.err = io.ReadFull(r.Reader, field)
	}
	return field
}

func (r *reader) byte() byte { return r.bytes(1)[0] }

// counted reads a field that starts with its length.
func (r *reader) counted() []byte { return r.bytes(int(r.byte())) }

func (r *reader) require(ok bool) {
	if r.err == nil && !ok {
		r.err = ErrMalformed
	}
}

func (r *reader) address(kind byte) (host string, port uint16) {
	switch kind {
	case addressIPv4:
		host = netip.AddrFrom4([4]byte(r.bytes(4))).String()
	case addressIPv6:
		host = netip.AddrFrom16([16]byte(r.bytes(16))).String()
	case addressName:
		host = string(r.counted())
	default:
		r.require(false)
	}
	return host, binary.BigEndian.Uint16(r.bytes(2))
}

// Accept is the server's side, up to the client's request, which the caller must
// Answer. It refuses what it can't serve. Its errors quote nothing that the client sent.
func Accept(conn io.ReadWriter) (Request, error) {
	credentials, err := acceptLogin(conn)
	if err != nil {
		return Request{}, err
	}

	r := &reader{Reader: conn}
	head := r.bytes(4)
	r.require(head[0] == Version)
	host, port := r.address(head[3])
	unprintable := func(c rune) bool { return c <= ' ' || c > '~' }
	r.require(host != "" && !strings.ContainsFunc(host, unprintable))
	if r.err != nil {
		return Request{}, errors.Join(r.err, Answer(conn, Failure))
	}
	if head[1] != commandConnect || port == 0 {
		return Request{}, errors.Join(errors.New("only CONNECT to a port is served"), Answer(conn, CommandUnsupported))
	}
	return Request{Credentials: credentials, Host: host, Port: port}, nil
}

func acceptLogin(conn io.ReadWriter) (Credentials, error) {
	r := &reader{Reader: conn}
	r.require(r.byte() == Version)
	methods := r.counted()
	if r.err != nil {
		return Credentials{}, r.err
	}

	method := byte(methodRefused)
	if slices.Contains(methods, methodPassword) {
		method = methodPassword
	} else if slices.Contains(methods, methodNone) {
		method = methodNone
	}
	if _, err := conn.Write([]byte{Version, method}); err != nil {
		return Credentials{}, err
	}
	switch method {
	case methodNone:
		return Credentials{}, nil
	case methodRefused:
		return Credentials{}, fmt.Errorf("unsupported SOCKS5 authentication methods %v; expected 0 (none) or 2 (password)", methods)
	}

	r.require(r.byte() == passwordVersion)
	user := r.counted()
	password := r.counted()
	if r.err != nil {
		return Credentials{}, r.err
	}
	_, err := conn.Write([]byte{passwordVersion, 0})
	return Credentials{User: string(user), Password: string(password)}, err
}

// Answer tells a client what became of its request.
func Answer(conn io.Writer, status Status) error {
	_, err := conn.Write([]byte{Version, byte(status), 0, addressIPv4, 0, 0, 0, 0, 0, 0})
	return err
}

// Send is the client's side, up to its request. Data may follow at once, and
// the server's bytes start with what ReadAnswer reads.
func Send(conn io.ReadWriter, request Request) error {
	if max(len(request.User), len(request.Password), len(request.Host)) > math.MaxUint8 {
		return fmt.Errorf("a SOCKS name is over the limit of %d bytes", math.MaxUint8)
	}
	if err := login(conn, request.Credentials); err != nil {
		return err
	}
	message := appendCounted([]byte{Version, commandConnect, 0, addressName}, request.Host)
	_, err := conn.Write(binary.BigEndian.AppendUint16(message, request.Port))
	return err
}

func login(conn io.ReadWriter, credentials Credentials) error {
	if credentials == (Credentials{}) {
		return exchange(conn, []byte{Version, 1, methodNone}, methodNone)
	}
	if err := exchange(conn, []byte{Version, 1, methodPassword}, methodPassword); err != nil {
		return err
	}
	message := appendCounted([]byte{passwordVersion}, credentials.User)
	return exchange(conn, appendCounted(message, credentials.Password), 0)
}

// exchange sends a message whose reply is a version and the expected byte.
func exchange(conn io.ReadWriter, message []byte, expected byte) error {
	if _, err := conn.Write(message); err != nil {
		return err
	}
	r := &reader{Reader: conn}
	reply := r.bytes(2)
	if r.err == nil && reply[1] != expected {
		return errors.New("the SOCKS server refused the login")
	}
	return r.err
}

func appendCounted(b []byte, field string) []byte {
	return append(append(b, byte(len(field))), field...)
}

// ReadAnswer reads the server's answer to a request.
func ReadAnswer(conn io.Reader) (Status, error) {
	r := &reader{Reader: conn}
	head := r.bytes(4)
	r.require(head[0] == Version)
	r.address(head[3])
	if r.err != nil {
		return Failure, r.err
	}
	return Status(head[1]), nil
}
