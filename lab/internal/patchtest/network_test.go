package patchtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
	"github.com/cellshift/cellshift/torctl/torbuild"
)

const (
	token       = "k3y0fth3t3st5678abcdefgh12345678"
	wrongToken  = "k3y0fth3t3st5678abcdefgh12345679"
	site        = "site.test:443"
	testTimeout = time.Minute
)

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

var (
	release = flag.String("release", "", "test the tor of this Debian release, such as trixie, and not the machine's own")
	built   = flag.String("tor", "", "test this patched tor, and build none")
)

func patchedTor(tb testing.TB) string {
	tb.Helper()
	if *built != "" {
		return *built
	}
	bin, err := torbuild.CachedFrom(tb.Context(), *release, tb.Output())
	check(tb, err)
	return filepath.Join(bin, "tor")
}

// tokenLine writes a token file and returns the torrc line that names it.
func tokenLine(tb testing.TB, content string, mode os.FileMode) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "token")
	check(tb, errors.Join(os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode)))
	return "CellTraceTokenFile " + torlab.Quote(path)
}

// bounded returns a context that turns a hang into a failure.
func bounded(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), testTimeout)
	tb.Cleanup(cancel)
	return ctx
}

// start runs a network with one site, which reads a number and sends that many
// bytes.
func start(tb testing.TB, config torlab.Config) *torlab.Network {
	tb.Helper()
	config.Tor = patchedTor(tb)
	network, err := torlab.Start(tb.Context(), config)
	check(tb, err)
	var serving sync.WaitGroup
	tb.Cleanup(func() {
		check(tb, network.Close())
		serving.Wait()
	})
	listener, err := network.Listen("site.test", 443)
	check(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	body := make([]byte, 1<<20)
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				var size int
				for _, err := fmt.Fscanln(conn, &size); err == nil && size > 0; size -= len(body) {
					_, err = conn.Write(body[:min(size, len(body))])
				}
				_, _ = io.Copy(io.Discard, conn) // the client ends the stream
			})
		}
	})
	return network
}

// reboot restarts a node. It is killed, since tor may hang for a minute when asked to stop.
func reboot(tb testing.TB, node *torlab.Node) {
	tb.Helper()
	node.Stop(syscall.SIGKILL)
	check(tb, node.Start(bounded(tb)))
}

// load fetches size bytes, on the circuit that isolation stands for.
func load(tb testing.TB, client *torlab.Node, isolation string, size int64) {
	tb.Helper()
	check(tb, fetch(bounded(tb), client, isolation, size))
}

func fetch(ctx context.Context, client *torlab.Node, isolation string, size int64) error {
	conn, err := client.Dial(ctx, isolation, site)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := fmt.Fprintln(conn, size); err != nil {
		return err
	}
	_, err = io.CopyN(io.Discard, conn, size)
	return err
}

func marker(tb testing.TB, label, token string) string {
	tb.Helper()
	host, err := torctl.MarkerHost(label, token)
	check(tb, err)
	return host
}

// mark connects to a marker host, which every exit must refuse.
func mark(tb testing.TB, client *torlab.Node, isolation, host string) {
	tb.Helper()
	if _, err := client.Dial(bounded(tb), isolation, host+":443"); !errors.Is(err, torlab.ErrRefused) {
		tb.Fatalf("connecting to a marker: %v, expected a refusal", err)
	}
}

// resolve has the exit look host up, with tor's extension to SOCKS 4a.
func resolve(tb testing.TB, client *torlab.Node, isolation, host string) (found bool) {
	tb.Helper()
	conn, err := new(net.Dialer).DialContext(tb.Context(), "unix", client.SocksSocket)
	check(tb, err)
	defer conn.Close()
	check(tb, conn.SetDeadline(time.Now().Add(testTimeout)))
	_, err = fmt.Fprintf(conn, "\x04\xf0\x00\x00\x00\x00\x00\x01%s\x00%s\x00", isolation, host)
	check(tb, err)
	var reply [8]byte
	_, err = io.ReadFull(conn, reply[:])
	check(tb, err)
	return reply[1] == 0x5a
}

// bugLine leaves out the debug level, at which stock tor files routine notes as bugs.
var bugLine = regexp.MustCompile(`\[(info|notice|warn|err)\] .*bug: .*`)

// checkTokenUnseen looks for the token, or a near miss, in DNS and in logs.
func checkTokenUnseen(t *testing.T, network *torlab.Network) {
	t.Helper()
	lookups := network.Lookups()
	if !slices.Contains(lookups, "site.test") {
		t.Errorf("the resolver never saw the site: %q", lookups)
	}
	seen := map[string]string{"DNS": strings.Join(lookups, " ")}
	for _, node := range network.Nodes(torlab.Guard, torlab.Middle, torlab.Exit) {
		seen["the log of "+node.Name] = strings.ToLower(node.Log())
	}
	for where, text := range seen {
		if line := bugLine.FindString(text); line != "" {
			t.Errorf("%s has: %s", where, line)
		}
		for _, secret := range []string{token[:16], "cellshift.invalid"} {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s has %q, in: %.400s", where, secret, text[strings.LastIndex(text[:at], "\n")+1:])
			}
		}
	}
}
