package torlab

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

var resolver = netip.MustParseAddrPort("10.0.0.1:53")

// Listen listens where exits reach host and port. Each host gets an address of
// its own. The caller must close the listener.
func (n *Network) Listen(host string, port uint16) (net.Listener, error) {
	host = strings.ToLower(host)
	n.mu.Lock()
	addr, ok := n.hosts[host]
	if !ok {
		i := len(n.hosts) + 1
		addr = netip.AddrFrom4([4]byte{10, 128 | byte(i>>16), byte(i >> 8), byte(i)})
		n.hosts[host] = addr
	}
	n.mu.Unlock()
	return n.Namespace.Listen(netip.AddrPortFrom(addr, port))
}

// Lookups returns, in lower case, every name that a relay has asked DNS for.
func (n *Network) Lookups() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.lookups)
}

func (n *Network) serveDNS() error {
	if err := os.WriteFile(n.resolvConf(), []byte("nameserver "+resolver.Addr().String()+"\n"), 0o600); err != nil {
		return err
	}
	conn, err := n.Namespace.ListenUDP(resolver)
	if err != nil {
		return err
	}
	context.AfterFunc(n.ctx, func() { _ = conn.Close() })
	n.serving.Go(func() {
		packet := make([]byte, 1500)
		for {
			size, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
				continue
			}
			if answer, err := n.answer(query.ID, query.Questions[0]).Pack(); err == nil {
				_, _ = conn.WriteTo(answer, from) // tor asks again
			}
		}
	})
	return nil
}

func (n *Network) answer(id uint16, q dnsmessage.Question) *dnsmessage.Message {
	host := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
	n.mu.Lock()
	n.lookups = append(n.lookups, host)
	addr, known := n.hosts[host]
	n.mu.Unlock()
	m := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, RecursionAvailable: true},
		Questions: []dnsmessage.Question{q},
	}
	if !known {
		m.RCode = dnsmessage.RCodeNameError
	} else if q.Type == dnsmessage.TypeA {
		m.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 3600},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return m
}
