package marking

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/lab/internal/socks"
	"github.com/cellshift/cellshift/trace"
)

// An exitPolicy refuses the requests that tor would never send to an exit. tor
// skips these checks for a stream that a controller attaches.
type exitPolicy struct {
	// By default a client has only the exit's microdescriptor.
	microdescriptor, descriptor string
	rejectsInternal             bool
}

var (
	// The lines of a descriptor or a microdescriptor that summarize the policy by port.
	ipv4Summary = regexp.MustCompile(`(?m)^p (accept|reject) ([-,\d]+)`)
	ipv6Summary = regexp.MustCompile(`(?m)^(?:p6|ipv6-policy) (accept|reject) ([-,\d]+)`)
	// policyRule is one line of the exit policy in a full descriptor.
	policyRule = regexp.MustCompile(`(?m)^(accept|reject) (\S+):([-*\d]+)\r?$`)

	// internalPrefixes are those of tor's tor_addr_is_internal.
	internalPrefixes = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"),
		netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("172.16.0.0/12"),
		netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("::/127"), netip.MustParsePrefix("fc00::/7"),
		netip.MustParsePrefix("fe80::/9"),
	}
)

func (c *client) getExitPolicy(exit string) (exitPolicy, error) {
	// Each of these fails if the client has no such document.
	microdescriptor, _ := c.getInfo("md/id/" + exit)
	descriptor, _ := c.getInfo("desc/id/" + exit)
	rejectsInternal, err := c.getOption("ClientRejectInternalAddresses")
	if err == nil && microdescriptor == "" && descriptor == "" {
		err = fmt.Errorf("%w: the client has no descriptor of the pinned exit %s; check that it is in the consensus", ErrUnavailable, exit)
	}
	return exitPolicy{microdescriptor, descriptor, rejectsInternal == "1"}, err
}

// check returns why a request must not be sent to the exit.
func (p exitPolicy) check(request socks.Request) error {
	host := strings.ToLower(request.Host)
	addr, _ := netip.ParseAddr(strings.Trim(host, "[]")) // invalid for a name
	switch {
	case IsOnion(host):
		return ErrOnion
	case p.rejectsInternal && isInternal(host, addr):
		return fmt.Errorf("%s is a private address, which the client's ClientRejectInternalAddresses refuses", host)
	case !p.allows(addr, request.Port):
		return fmt.Errorf("the pinned exit does not allow port %d of %s", request.Port, host)
	}
	return nil
}

func isInternal(host string, addr netip.Addr) bool {
	containsAddr := func(prefix netip.Prefix) bool { return prefix.Contains(addr.Unmap().WithZone("")) }
	return host == "localhost" || strings.HasSuffix("."+host, ".local") || slices.ContainsFunc(internalPrefixes, containsAddr)
}

// allows takes an invalid addr for a host name.
func (p exitPolicy) allows(addr netip.Addr, port uint16) bool {
	switch {
	case addr.Is6():
		return summaryAllows(ipv6Summary.FindStringSubmatch(p.microdescriptor+"\n"+p.descriptor), port)
	case p.descriptor != "":
		return !rulesReject(p.descriptor, addr, port)
	}
	return summaryAllows(ipv4Summary.FindStringSubmatch(p.microdescriptor), port)
}

// summaryAllows takes the submatches of a summary line. No line means that every port is rejected.
func summaryAllows(summary []string, port uint16) bool {
	return summary != nil && hasPort(summary[2], port) == (summary[1] == "accept")
}

// rulesReject applies the first rule of a descriptor that matches.
func rulesReject(descriptor string, addr netip.Addr, port uint16) bool {
	for _, rule := range policyRule.FindAllStringSubmatch(descriptor, -1) {
		if hasAddress(rule[2], addr) && hasPort(rule[3], port) {
			return rule[1] == "reject"
		}
	}
	return false
}

func hasAddress(pattern string, addr netip.Addr) bool {
	if !strings.Contains(pattern, "/") {
		return pattern == "*" || pattern == addr.String()
	}
	prefix, err := netip.ParsePrefix(pattern)
	return err == nil && prefix.Contains(addr)
}

func hasPort(pattern string, port uint16) bool {
	if pattern == "*" {
		return true
	}
	ports, err := trace.ParseRanges(pattern)
	return err == nil && ports.Has(uint32(port))
}
