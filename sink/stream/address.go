package stream

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/internal/option"
)

// An Address is a stream and the way to it.
type Address struct {
	Servers []string // as ParseURL returns them
	Stream  string
	Auth    Auth
}

func (a Address) String() string { return a.Servers[0] + "/" + a.Stream }

// IsURL reports whether name is spelled as a NATS address.
func IsURL(name string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(name), "://")
	return found && slices.Contains([]string{"nats", "tls", "ws", "wss"}, scheme)
}

// ParseURL reads nats://HOST[:PORT][,HOST[:PORT]…][/STREAM], or the same with
// tls://, ws:// or wss://. Its errors never quote text, which may hold a secret.
func ParseURL(text string) (Address, error) {
	errForm := errors.New("a NATS address looks like nats://127.0.0.1:4222, with tls:// to require TLS, or ws:// or wss:// for a WebSocket")
	if text = strings.TrimSpace(text); strings.Contains(text, "@") {
		return Address{}, option.Errorf("a NATS address must not hold a password or a token, where others could read it; " +
			"put the secret in a file (token_file or password_file in a config, " +
			"{nats-token-file} or {nats-password-file} for a command)")
	} else if !IsURL(text) {
		return Address{}, errForm
	}
	var a Address
	scheme, rest, _ := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme) + "://"
	hosts, name, _ := strings.Cut(strings.ReplaceAll(rest, scheme, ""), "/")
	for host := range strings.SplitSeq(hosts, ",") {
		host = strings.TrimSpace(host)
		if u, err := url.Parse(scheme + host); err != nil || u.Hostname() == "" || u.Host != host {
			return Address{}, errForm
		}
		a.Servers = append(a.Servers, scheme+host)
	}
	if a.Stream = strings.TrimSuffix(name, "/"); a.Stream != "" {
		return a, CheckName(a.Stream)
	}
	return a, nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// CheckName accepts the name of a stream or of a durable consumer.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return errors.New("the name of a stream or a consumer is 1 to 64 letters, digits, - and _")
	}
	return nil
}
