package marking

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/lab/internal/socks"
)

// startTap serves a tap, and requires the client to use it as its proxy.
func (s *Session) startTap() error {
	proxy, err := s.client.getOption(httpsProxy)
	if err != nil {
		return err
	}
	if proxy != "" {
		return errors.New("cannot capture from a tor that has an HTTPSProxy already")
	}

	listener, err := s.config.Listen()
	if err != nil {
		return err
	}
	s.Tap = capture.New(s.config.Dial)
	s.stopTap = socks.Serve(listener, s.Tap.Carry)
	s.settings.require("HTTPSProxyAuthenticator", s.Tap.Credentials)
	s.settings.require(httpsProxy, listener.Addr().String())
	return nil
}

// closeRelayConnections makes the client reconnect to its guards, through its proxy.
func (c *client) closeRelayConnections() error {
	offErr := c.setOptions("DisableNetwork=1")
	onErr := c.setOptions("DisableNetwork=0")
	return errors.Join(offErr, onErr, c.findSocksPort()) // "SocksPort auto" may have moved
}

func listenOnLoopback() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

// dropDeadTap clears the proxy setting that a killed crawl has left, and
// refuses a client that a live one is capturing.
func (s *Session) dropDeadTap(ctx context.Context) error {
	credentials, err := s.client.getOption("HTTPSProxyAuthenticator")
	if err != nil || !strings.HasPrefix(credentials, capture.User+":") {
		return err
	}
	proxy, err := s.client.getOption(httpsProxy)
	if err != nil {
		return err
	}
	if conn, err := s.config.Dial(ctx, "tcp", proxy); err == nil {
		_ = conn.Close()
		return errors.New("another crawl is capturing this tor's traffic; give each crawl a client of its own")
	}
	return s.client.setOptions("HTTPSProxy HTTPSProxyAuthenticator")
}
