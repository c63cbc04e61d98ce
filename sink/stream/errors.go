package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/setup"
)

// ErrUnavailable reports a server that accepts connections while its JetStream can't serve
// them, as in a cluster that has no leader, or on a leaf node that is cut off from its hub.
var ErrUnavailable = errors.New("JetStream is unavailable")

var (
	errConnectionClosed = errors.New("the connection to the NATS server was lost")
	errNoStream         = errors.New("there is no such stream")
)

// A finalError is never retried, even without an outage timeout.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFinal(err error) bool {
	_, is := errors.AsType[finalError](err)
	return is
}

// explainDialError names the likely cause of a handshake that ends without an error from the server.
func (c *conn) explainDialError(err error) error {
	wasClosed := errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF)
	switch {
	case (wasClosed || errors.Is(err, os.ErrDeadlineExceeded)) && !c.hasReceived.Load():
		return option.Errorf("the NATS server sent no greeting (%w); a server with handshake_first needs tls_first under [nats] "+
			"in a config, or a command's {nats-tls-first}, and a WebSocket port needs ws:// or wss://", err)
	case wasClosed:
		return fmt.Errorf("the NATS server closed the connection at once, as it does at its maximum connections (max_connections): %w", err)
	}
	return c.explain(err)
}

// explain translates a failure on c into its cause and, for a configuration error, its fix.
func (c *conn) explain(err error) error {
	if err == nil || setup.Is(err) || isFinal(err) {
		return err
	}
	wasClosed := errors.Is(err, context.Canceled) || errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, net.ErrClosed)
	if cause := context.Cause(c.ctx); setup.Is(cause) {
		return cause
	} else if wasClosed && cause != nil {
		err = cause
	}
	text := strings.ToLower(err.Error())
	apiError, _ := errors.AsType[*jetstream.APIError](err)
	switch {
	case strings.Contains(text, "authorization violation"), strings.Contains(text, "authentication"):
		refusal := setup.New("the NATS server refused the credentials",
			"give those that it expects: creds_file, nkey_file, token_file, or user and password_file under [nats] in a config")
		return option.Errorf("%w, or a command's {nats-}… flags", refusal)
	case errors.Is(err, nats.ErrPermissionViolation):
		refusal := setup.New(err.Error(), "let this NATS user publish to cellshift.>, $JS.API.> ($JS.DOMAIN.API.> with a domain) and "+
			"$JS.ACK.>, and subscribe to _INBOX.>, or to another prefix that you give as inbox_prefix under [nats] in a config")
		return option.Errorf("%w, or as a command's {nats-inbox-prefix}", refusal)
	case strings.Contains(text, "certificate"), strings.Contains(text, "tls handshake"), errors.Is(err, nats.ErrSecureConnWanted):
		const fix = "check that the server has TLS on, that tls_first matches its handshake_first, and the CA, certificate and key files"
		return setup.New("TLS with the NATS server failed: "+err.Error(), fix)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount),
		errors.Is(err, nats.ErrNoResponders):
		return c.explainNoJetStream(err)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("%w yet", errNoStream)
	case errors.Is(err, nats.ErrNoServers):
		return errors.New("cannot reach the NATS server; check that it is running, and its address")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w: the NATS server did not respond in time, as when its cluster has no leader", ErrUnavailable)
	case apiError != nil && apiError.Code >= 500:
		return fmt.Errorf("%w: %s", ErrUnavailable, apiError.Description)
	}
	return err
}

func (c *conn) explainNoJetStream(err error) error {
	const domainHint = "; for a stream on the hub of a leaf node, set domain under [nats] in a config, or a command's {nats-domain}"
	hasJetStream, _ := c.ConnectedServerJetStream()
	switch domain := c.js.Options().Domain; {
	case !errors.Is(err, nats.ErrNoResponders):
		refusal := setup.New("the NATS server has JetStream off", "start it with -js, and enable JetStream for this account")
		return option.Errorf("%w"+domainHint, refusal)
	case domain != "":
		return fmt.Errorf("%w: no server responds for the domain %q; check its name, and that the hub is up", ErrUnavailable, domain)
	case hasJetStream:
		return fmt.Errorf("%w: no server responds", ErrUnavailable)
	}
	return option.Errorf("JetStream does not respond; check that the NATS server was started with -js" + domainHint)
}
