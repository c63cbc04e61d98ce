package marking

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/cellshift/cellshift/lab/internal/socks"
)

// Firefox opens connections that it then closes unused, and tor fails their streams without a reply.
func TestAnAbandonedStreamDoesNotFailItsHost(t *testing.T) {
	listener, err := listenOnLoopback()
	if err != nil {
		t.Fatal(err)
	}
	defer socks.Serve(listener, func(_ context.Context, conn net.Conn) {
		request, _ := socks.Accept(conn)
		if request.Host == "abandoned.test" {
			_, _ = io.Copy(io.Discard, conn)
		} else {
			_ = socks.Answer(conn, socks.NotAllowed)
		}
	})()
	session := &Session{config: Config{Optimistic: true, Dial: new(net.Dialer).DialContext}}
	c := &client{config: &session.config, alive: t.Context(), routes: map[string]*route{}}
	c.socksAddress.Store(new(listener.Addr().String()))
	load := session.NewLoad()
	load.route = c.newRoute(false)
	close(load.started)

	for host, abandon := range map[string]bool{"abandoned.test": true, "dead.test": false} {
		request := socks.Request{Host: host, Port: 80}
		browser, proxy := net.Pipe()
		go func() {
			defer browser.Close()
			_, _ = socks.ReadAnswer(browser)
			if !abandon {
				_, _ = io.Copy(io.Discard, browser)
			}
		}()
		if err := load.Carry(t.Context(), proxy, request); err == nil {
			t.Fatalf("%s: the stream connected", host)
		}
		if _, failed := load.failedTargets.Load(request.Target()); failed == abandon {
			t.Errorf("%s: marked as failed: %v; abandoned: %v", host, failed, abandon)
		}
	}
}
