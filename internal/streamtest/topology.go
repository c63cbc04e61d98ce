package streamtest

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// NewCluster configures three servers, and starts none.
func NewCluster(tb testing.TB, release Release) []*Server {
	tb.Helper()
	routes := []string{getFreeAddress(tb), getFreeAddress(tb), getFreeAddress(tb)}
	var servers []*Server
	for i, route := range routes {
		line := fmt.Sprintf(`cluster { name: test, listen: %q, routes: ["nats://%s"] }`, route, strings.Join(routes, `", "nats://`))
		servers = append(servers, newServer(tb, release, fmt.Sprint("node", i), []string{line}))
	}
	return servers
}

// Cluster runs three servers, and returns when they have a leader.
func Cluster(tb testing.TB, release Release) []*Server {
	tb.Helper()
	servers := NewCluster(tb, release)
	for _, server := range servers {
		server.Restart()
	}
	js := servers[0].Client()
	WaitUntil(tb, "the cluster to form", func() bool {
		ctx, cancel := context.WithTimeout(tb.Context(), time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "FORMED", Replicas: 3})
		return err == nil
	})
	return servers
}

// NoJetStream is the leafDomain of a leaf node that has JetStream off.
const NoJetStream = "-"

// StartLeaf runs a hub and a leaf node in these JetStream domains, which may be
// empty, and returns when messages pass between them.
func StartLeaf(tb testing.TB, release Release, hubDomain, leafDomain string) (hub, leaf *Server) {
	tb.Helper()
	address := getFreeAddress(tb)
	hub = newServer(tb, release, "hub", []string{fmt.Sprintf("leafnodes { listen: %q }", address)})
	leaf = newServer(tb, release, "leaf", []string{fmt.Sprintf(`leafnodes { remotes: [{url: "nats://%s"}] }`, address)})
	for server, domain := range map[*Server]string{hub: hubDomain, leaf: leafDomain} {
		if domain == NoJetStream {
			server.lines = append(server.lines, "jetstream: false")
		} else if domain != "" {
			server.lines = append(server.lines, fmt.Sprintf("jetstream { store_dir: %q, domain: %s }", server.Store, domain))
		}
	}
	hub.Restart()
	leaf.Restart()

	subscription, err := hub.Client().Conn().SubscribeSync("probe")
	must(tb, err)
	sender := leaf.Client().Conn()
	WaitUntil(tb, "the leaf node to connect", func() bool {
		must(tb, sender.Publish("probe", nil))
		_, err := subscription.NextMsg(10 * time.Millisecond)
		return err == nil
	})
	return hub, leaf
}

func (s *Server) getHost() string {
	host, _, _ := net.SplitHostPort(s.address)
	return host
}

// WriteCertificate returns the files of a new self-signed certificate for the server's address.
func (s *Server) WriteCertificate() (certFile, keyFile string) {
	s.tb.Helper()
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	must(s.tb, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(s.getHost())}, IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, publicKey, privateKey)
	must(s.tb, err)
	key, err := x509.MarshalPKCS8PrivateKey(privateKey)
	must(s.tb, err)
	dir := s.tb.TempDir()
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	must(s.tb, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	must(s.tb, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

// RequireTLSFirst restarts the server with handshake_first, and returns the file of its CA.
func (s *Server) RequireTLSFirst() (caFile string) {
	s.tb.Helper()
	certFile, keyFile := s.WriteCertificate()
	certificate, err := os.ReadFile(certFile)
	must(s.tb, err)
	s.tlsFirst, s.roots = true, x509.NewCertPool()
	s.roots.AppendCertsFromPEM(certificate)
	s.Restart(fmt.Sprintf("tls { cert_file: %q, key_file: %q, handshake_first: true }", certFile, keyFile))
	return certFile
}

// ListenWebSocket restarts the server with a WebSocket listener for scheme, which is ws
// or wss. It returns the listener's URL and, for wss, the file of its CA.
func (s *Server) ListenWebSocket(scheme string) (url, caFile string) {
	s.tb.Helper()
	listener, err := net.Listen("tcp", s.getHost()+":0")
	must(s.tb, err)
	address, security := listener.Addr().String(), "no_tls: true"
	must(s.tb, listener.Close())
	if scheme == "wss" {
		certFile, keyFile := s.WriteCertificate()
		caFile, security = certFile, fmt.Sprintf("tls { cert_file: %q, key_file: %q }", certFile, keyFile)
	}
	// The server opens this listener before the one that Restart waits for.
	s.Restart(fmt.Sprintf("websocket { listen: %q, %s }", address, security))
	return scheme + "://" + address, caFile
}
