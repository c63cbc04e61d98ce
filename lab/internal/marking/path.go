package marking

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// routerStatus is one relay of GETINFO ns/all: its identity, /16 network, flags and bandwidth.
	routerStatus = regexp.MustCompile(`(?m)^r \S+ (\S+) .* (\d+\.\d+)\.\d+\.\d+ \d+ \d+\r?\n(?:a .*\n)*s (.*)\n(?:w Bandwidth=(\d+))?`)
	// reachableGuard is one line of GETINFO entry-guards, which lists them in the client's order of preference.
	reachableGuard = regexp.MustCompile(`(?m)^\$([0-9A-F]{40})\S* up\b`)
)

// choosePath selects a path to exit for a client that will not: its own guard, and a middle.
func (c *client) choosePath(exit string) (string, error) {
	guards, err := c.getInfo("entry-guards")
	if err != nil {
		return "", err
	}
	guard := reachableGuard.FindStringSubmatch(guards)
	consensus, _ := c.getInfo("ns/all") // it fails if the client has none
	if guard != nil {
		if middle := sampleMiddle(parseRelays(consensus), guard[1], exit); middle != "" {
			return fmt.Sprintf("$%s,$%s,$%s", guard[1], middle, exit), nil
		}
	}
	return "", fmt.Errorf("%w: the client has no reachable guard, or no consensus", ErrUnavailable)
}

type relay struct {
	fingerprint, network string
	flags                []string
	bandwidth            int64
}

func parseRelays(consensus string) (relays []relay) {
	for _, status := range routerStatus.FindAllStringSubmatch(consensus, -1) {
		identity, err := base64.RawStdEncoding.DecodeString(status[1])
		if err != nil {
			continue
		}
		bandwidth, _ := strconv.ParseInt(status[4], 10, 32) // 0 if the relay has none
		relays = append(relays, relay{fmt.Sprintf("%X", identity), status[2], strings.Fields(status[3]), bandwidth})
	}
	return relays
}

// sampleMiddle returns the fingerprint of a relay that is no exit and shares no /16
// network with guard or exit, weighted by bandwidth. It returns "" if there is none.
func sampleMiddle(relays []relay, guard, exit string) (middle string) {
	usedNetworks := map[string]bool{}
	for _, r := range relays {
		if r.fingerprint == guard || r.fingerprint == exit {
			usedNetworks[r.network] = true
		}
	}
	var totalWeight int64
	for _, r := range relays {
		if usedNetworks[r.network] || slices.Contains(r.flags, "Exit") {
			continue
		}
		weight := r.bandwidth + 1
		totalWeight += weight
		if rand.Int64N(totalWeight) < weight {
			middle = r.fingerprint
		}
	}
	return middle
}
