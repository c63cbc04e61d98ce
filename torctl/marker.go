package torctl

import (
	"encoding/base32"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxMarkerLabel is the most bytes of a label that fit a host name.
const MaxMarkerLabel = 120

var (
	tokenPattern = regexp.MustCompile(`^[a-zA-Z0-9]{16,32}$`)
	plainLabel   = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}$`)
)

// MarkerDomain is the domain whose hosts a patched exit answers itself.
const MarkerDomain = "cellshift.invalid"

// Marker hosts that hold no token. docs/protocol.md lists the exit's replies.
const (
	// ProbeHost tells whether an exit is patched, and whether it supports load markers.
	ProbeHost = "load." + MarkerDomain
	// CommitHost ends the trace that a load marker opened on the same circuit, as a success.
	CommitHost = "commit." + ProbeHost
)

// MarkerHost returns the host that a client connects to, before anything else
// on a circuit, to have an exit in consent mode record that circuit under
// label. token may be the token file's whole content. The host holds the
// token: keep it out of logs, and send it only to a pinned exit.
func MarkerHost(label, token string) (string, error) {
	token, err := validateMarker(label, token)
	switch {
	case err != nil:
		return "", err
	case plainLabel.MatchString(label):
		return label + "." + token + "." + MarkerDomain, nil
	}
	return encodeLabel(label) + token + ".b32." + MarkerDomain, nil
}

// LoadMarkerHost is like MarkerHost, but the exit's reply tells whether it is
// recording, and the daemon stores the trace only if CommitHost follows.
func LoadMarkerHost(label, token string) (string, error) {
	token, err := validateMarker(label, token)
	if err != nil {
		return "", err
	}
	return encodeLabel(label) + token + "." + ProbeHost, nil
}

// validateMarker returns token without white space or a byte-order mark.
func validateMarker(label, token string) (string, error) {
	token = strings.TrimSpace(strings.TrimPrefix(token, "\ufeff"))
	switch {
	case !tokenPattern.MatchString(token):
		return "", errors.New("the token must be 16 to 32 letters and digits; make one with: openssl rand -hex 16")
	case label == "" || len(label) > MaxMarkerLabel || !utf8.ValidString(label):
		return "", fmt.Errorf("the label %.40q must be 1 to %d bytes of UTF-8 text", label, MaxMarkerLabel)
	}
	return token, nil
}

// encodeLabel returns label in base32, as DNS labels that each end with a dot.
func encodeLabel(label string) string {
	const dnsLabelMax = 63
	var host strings.Builder
	for part := range slices.Chunk(base32.StdEncoding.WithPadding(base32.NoPadding).AppendEncode(nil, []byte(label)), dnsLabelMax) {
		host.WriteString(strings.ToLower(string(part)) + ".")
	}
	return host.String()
}
