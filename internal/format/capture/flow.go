package capture

// This file selects the connections that make up the trace.

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/option"
)

// A Flow selects among a capture's TLS connections. The zero Flow takes all of
// Tor's, and fails if they come from several clients. It is a command-line flag.
type Flow struct {
	text       string
	number     int
	guardAddr  netip.Addr
	guardPort  uint16
	clientAddr netip.Addr
}

func (f *Flow) String() string { return f.text }

// Type names the flag's value in help.
func (f *Flow) Type() string { return "WHICH" }

// Set parses "largest", "all", a number from the list of candidates,
// client=ADDRESS, or the guard's ADDRESS, ADDRESS:PORT or :PORT.
func (f *Flow) Set(text string) error {
	*f = Flow{text: strings.ToLower(text)}
	addrText, isClient := strings.CutPrefix(f.text, "client=")
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		f.number = n
	} else if addr, err := netip.ParseAddr(addrText); err == nil && isClient {
		f.clientAddr = addr
	} else if err == nil {
		f.guardAddr = addr
	} else if end, err := netip.ParseAddrPort(text); err == nil {
		f.guardAddr, f.guardPort = end.Addr(), end.Port()
	} else if end, err := netip.ParseAddrPort("0.0.0.0" + text); err == nil && end.Port() > 0 {
		f.guardPort = end.Port()
	} else if f.text != "largest" && f.text != "all" {
		return errors.New("expected largest, all, a connection's number, client=ADDRESS, or the guard's ADDRESS, ADDRESS:PORT or :PORT")
	}
	return nil
}

// matches reports whether a connection with these ends has the addresses and port of f.
func (f *Flow) matches(client, guard netip.AddrPort) bool {
	return (!f.guardAddr.IsValid() || f.guardAddr == guard.Addr()) && (f.guardPort == 0 || f.guardPort == guard.Port()) &&
		(!f.clientAddr.IsValid() || f.clientAddr == client.Addr())
}

// filterByEnds returns the connections that match f, and makes their ends agree with it.
func (f *Flow) filterByEnds(conns []*connection) (matching []*connection) {
	for _, c := range conns {
		if !f.matches(c.ends[clientEnd], c.ends[guardEnd]) {
			if !f.matches(c.ends[guardEnd], c.ends[clientEnd]) {
				continue
			}
			c.swapEnds()
		}
		matching = append(matching, c)
	}
	return matching
}

// selectConnections returns the connections to merge. conns is not empty, and has the largest first.
func (f *Flow) selectConnections(conns []*connection) ([]*connection, error) {
	matching := f.filterByEnds(conns)
	if len(matching) == 0 || f.number > len(conns) {
		return nil, option.Errorf("no TLS connection matches {flow}; it has:%s", describeConnections(conns))
	}
	if f.number > 0 {
		return conns[f.number-1 : f.number], nil
	}

	candidates := slices.DeleteFunc(slices.Clone(matching), func(c *connection) bool { return !c.isTor })
	isTor := len(candidates) > 0
	if !isTor {
		candidates = matching
	}
	var totalBytes int64
	for _, c := range candidates {
		totalBytes += c.countBytes()
	}
	switch {
	case f.text == "all" || f.guardAddr.IsValid() || f.guardPort > 0 || isTor && f.text != "largest" && hasOneClient(candidates):
		return candidates, nil
	case f.text == "largest" || !isTor && 10*candidates[0].countBytes() >= 9*totalBytes:
		return candidates[:1], nil
	case isTor:
		return nil, option.Errorf("it holds the Tor connections of several clients; "+
			"select one with {flow} client=ADDRESS, or merge them with {flow} all:%s", describeConnections(conns))
	}
	return nil, option.Errorf("no connection is like Tor, and none has 90%% of the bytes; "+
		"select one with {flow} NUMBER or {flow} largest, or merge them with {flow} all:%s", describeConnections(conns))
}

func listClientAddrs(conns []*connection) []netip.Addr {
	addrs := make([]netip.Addr, len(conns))
	for i, c := range conns {
		addrs[i] = c.ends[clientEnd].Addr()
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs)
}

// hasOneClient reports whether conns come from at most one IPv4 and one IPv6 address.
func hasOneClient(conns []*connection) bool {
	addrs := listClientAddrs(conns)
	return len(addrs) == 1 || len(addrs) == 2 && addrs[0].Is4() != addrs[1].Is4()
}

// describeConnections lists connections without their addresses.
func describeConnections(conns []*connection) string {
	const maxListed = 20
	var list strings.Builder
	var clients []netip.Addr
	for i, c := range conns[:min(maxListed, len(conns))] {
		client := c.ends[clientEnd].Addr()
		if !slices.Contains(clients, client) {
			clients = append(clients, client)
		}
		fmt.Fprintf(&list, "\n  %d: client %c to port %d, %d records, %d bytes",
			i+1, 'A'+slices.Index(clients, client), c.ends[guardEnd].Port(), c.countRecords(), c.countBytes())
		if !c.isTor {
			list.WriteString(" (not like Tor)")
		}
	}
	if len(conns) > maxListed {
		fmt.Fprintf(&list, "\n  and %d smaller ones", len(conns)-maxListed)
	}
	return list.String()
}
