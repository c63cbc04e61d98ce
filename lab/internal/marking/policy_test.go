package marking

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/lab/internal/socks"
)

const descriptor = "router exit 192.0.2.9 9001 0 0\r\nreject 10.0.0.0/8:*\r\nreject 192.0.2.9:*\r\n" +
	"accept *:80\r\naccept *:440-450\r\nreject *:*\r\n"

func TestExitPolicy(t *testing.T) {
	full := exitPolicy{descriptor: descriptor}
	summary := exitPolicy{microdescriptor: "onion-key\r\np accept 80,440-450\r\np6 accept 443\r\n", rejectsInternal: true}
	for _, c := range []struct {
		policy  exitPolicy
		host    string
		port    uint16
		allowed bool
	}{
		{full, "10.1.2.3", 80, false},
		{full, "192.0.2.9", 80, false},
		{full, "192.0.2.1", 443, true},
		{full, "127.0.0.1", 80, true},
		{full, "a.test", 80, true},
		{full, "a.test", 25, false},
		{full, "2001:db8::1", 80, false},
		{summary, "a.test", 443, true},
		{summary, "a.test", 8081, false},
		{summary, "a.onion", 80, false},
		{summary, "[2001:db8::1]", 443, true},
		{summary, "2001:db8::1", 80, false},
		{summary, "192.0.2.1", 80, true},
		{summary, "127.0.0.1", 80, false},
		{summary, "100.64.0.1", 80, false},
		{summary, "::1", 443, false},
		{summary, "::ffff:192.168.0.1", 443, false},
		{summary, "LocalHost", 80, false},
		{summary, "printer.local", 80, false},
		{summary, "notlocal", 80, true},
	} {
		if err := c.policy.check(socks.Request{Host: c.host, Port: c.port}); (err == nil) != c.allowed {
			t.Errorf("%s port %d: got %v, expected allowed=%t", c.host, c.port, err, c.allowed)
		}
	}
}

func FuzzRulesReject(f *testing.F) {
	f.Add(descriptor, uint16(25))
	f.Fuzz(func(t *testing.T, text string, port uint16) {
		addr := netip.MustParseAddr("192.0.2.1")
		if rulesReject(text, addr, port) && !strings.Contains(text, "reject ") {
			t.Error("it rejects without a rule")
		}
		if rulesReject("accept *:*\n"+text, addr, port) {
			t.Error("a later rule won")
		}
	})
}
