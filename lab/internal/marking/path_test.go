package marking

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
)

func formatRouterStatus(identityByte byte, address, flags string, bandwidth int) string {
	identity := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(string(identityByte), 20)))
	return fmt.Sprintf("r name %s digest 2038-01-01 00:00:00 %s 9001 0\r\na [2001:db8::1]:9001\r\ns %s\r\nw Bandwidth=%d\r\n",
		identity, address, flags, bandwidth)
}

var (
	testGuard, testExit = strings.Repeat("01", 20), strings.Repeat("02", 20)

	testConsensus = formatRouterStatus(1, "10.1.0.1", "Fast Guard", 9000) + formatRouterStatus(2, "10.2.0.1", "Exit Fast", 9000) +
		formatRouterStatus(3, "10.1.9.9", "Fast", 9000) + formatRouterStatus(4, "10.4.0.1", "Exit Fast", 9000) +
		formatRouterStatus(5, "10.5.0.1", "Fast", 900) + formatRouterStatus(6, "10.6.0.1", "Fast Guard", 100)
)

func TestSampleMiddle(t *testing.T) {
	relays, counts := parseRelays(testConsensus), map[string]int{}
	for range 10_000 {
		counts[sampleMiddle(relays, testGuard, testExit)[:2]]++
	}
	// The bounds are 10 standard deviations from the mean.
	if len(counts) != 2 || counts["06"] < 700 || counts["06"] > 1300 {
		t.Errorf("sampled %v, expected only 05 and 06, at 9 to 1", counts)
	}
}

func FuzzParseRelays(f *testing.F) {
	f.Add(testConsensus)
	f.Fuzz(func(t *testing.T, consensus string) {
		if middle := sampleMiddle(parseRelays(consensus), testGuard, testExit); strings.Trim(middle, "0123456789ABCDEF") != "" {
			t.Errorf("%q would break a command", middle)
		}
	})
}
