package crawl

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cellshift/cellshift/internal/list"
	"github.com/cellshift/cellshift/lab/internal/socks"
)

const (
	loadPath       = "/load"
	maxHTTPRequest = 8 << 10
	usage          = "this is a SOCKS 5 proxy; PUT " + loadPath + " with a label names a load, and DELETE " + loadPath + " ends it"
)

// serveHTTP serves one request of a client that names or ends a load.
func (p *proxy) serveHTTP(conn net.Conn, input io.Reader) {
	status, text := p.handleRequest(input, conn.LocalAddr())
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	text += "\n"
	response := http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Close: true,
		Header:        http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "X-Content-Type-Options": {"nosniff"}},
		ContentLength: int64(len(text)), Body: io.NopCloser(strings.NewReader(text)),
	}
	_ = response.Write(conn) // a client that has gone needs no answer
}

func (p *proxy) handleRequest(input io.Reader, at net.Addr) (status int, text string) {
	request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(input, maxHTTPRequest)))
	if err != nil {
		return http.StatusBadRequest, usage
	}
	content, err := io.ReadAll(request.Body)
	body := list.Plain(string(content))
	switch {
	case err != nil || request.RequestURI != loadPath:
		return http.StatusBadRequest, usage
	case mayBePage(request, at):
		return http.StatusForbidden, "a web page may not name or end a load; ask for a loopback address, and send no Origin"
	case p.session.IsSecret(body):
		return http.StatusBadRequest, "the text holds the token"
	case request.Method == http.MethodPut:
		return p.nameLoad(body)
	case request.Method == http.MethodDelete:
		return p.endLoad(body)
	}
	return http.StatusMethodNotAllowed, usage
}

// mayBePage reports whether a request may come from a web page. A browser names the
// page's origin, or else the host that the page's owner has pointed at loopback.
func mayBePage(request *http.Request, at net.Addr) bool {
	if request.Header.Get("Origin") != "" {
		return true
	}
	if at.Network() == "unix" { // which no page can reach
		return false
	}
	host := (&url.URL{Host: request.Host}).Hostname()
	return host != "" && !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback()
}

func (p *proxy) nameLoad(label string) (status int, text string) {
	if err := checkLabel(label); err != nil {
		return http.StatusBadRequest, err.Error()
	}
	p.replaceNamed(newProxied(socks.Credentials{}, label), nil)
	return http.StatusOK, "named"
}

// endLoad takes any text as the reason why the load failed, and answers with its line of the log.
func (p *proxy) endLoad(reason string) (status int, text string) {
	var failure error
	if reason != "" {
		failure = errors.New(reason)
	}
	l := p.replaceNamed(nil, failure)
	if l == nil {
		return http.StatusConflict, "no named load has made a connection"
	}
	line, err := json.Marshal(l.entry)
	if err != nil {
		return http.StatusInternalServerError, fmt.Sprint(err)
	}
	return http.StatusOK, string(line)
}

// replaceNamed ends the named load, and returns it once it is logged. It returns
// nil if there was none, or if that never started.
func (p *proxy) replaceNamed(next *proxied, failure error) *proxied {
	p.mu.Lock()
	l := p.named
	p.named = next
	started := l != nil && l.circuit != nil
	p.mu.Unlock()
	if !started {
		return nil
	}
	l.end(cmp.Or(failure, errFinished))
	<-l.logged
	return l
}
