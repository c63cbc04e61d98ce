// Package browser drives a headless Chromium over the DevTools protocol, or a
// Firefox over WebDriver BiDi. The browser runs in a network namespace of its own,
// where all that it can reach is the proxy that the caller serves for each tab.
package browser

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cellshift/cellshift/lab/netns"
)

// startTimeout is generous, for machines that are busy with other work.
const startTimeout = 3 * time.Minute

// ErrCrashed reports that the browser, or the process that showed the page, ended.
var ErrCrashed = errors.New("the browser crashed")

// Config says which browser to run, and how.
type Config struct {
	Firefox bool // or else Chromium
	// Program is its name or path or, for Firefox, the directory that it or Tor Browser
	// was unpacked to. If it is empty, the installed one is run.
	Program string
	Flags   []string // more for its command line

	NoJavaScript bool
	AnyCert      bool // accept any server certificate
}

// Find returns the absolute path of the program. Of Chromium it prefers the
// headless shell, which takes less CPU.
func (c Config) Find() (string, error) {
	names := []string{"chromium-headless-shell", "chromium", "chromium-browser"}
	if c.Firefox {
		names = []string{"firefox-esr", "firefox"}
	}
	debian := names[0]
	if c.Program != "" {
		names = []string{c.Program}
	}
	if info, err := os.Stat(c.Program); err == nil && info.IsDir() && c.Firefox {
		names = programsIn(c.Program)
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return filepath.Abs(path)
		}
	}
	return "", fmt.Errorf("found no program %s; install Debian's %s, or give a browser's path", strings.Join(names, " or "), debian)
}

// programsIn lists where the program is in an unpacked Tor Browser or Firefox.
func programsIn(dir string) (paths []string) {
	for _, name := range []string{"Browser/firefox", "firefox", "firefox-esr"} {
		paths = append(paths, dir+"/"+name) // with a slash, so that it is not looked for on the PATH
	}
	return paths
}

// An engine is the remote protocol of a running browser.
type engine interface {
	// greet waits for the browser to be ready, and returns its name and version.
	greet(ctx context.Context) (version string, err error)
	// open makes the page of a Tab, and reports its events to that Tab from then on.
	open(ctx context.Context, tab *Tab, proxy net.Addr) (page, error)
	// close is called once the browser has been killed.
	close()
}

// A Browser is a running browser. It has at most one Tab at a time.
type Browser struct {
	Version string // such as HeadlessChrome/156.0.8078.73

	config Config
	ns     *netns.Namespace
	engine engine
	tab    atomic.Pointer[Tab]
}

// Start starts a browser. The context bounds only the start. The browser dies with its caller.
func Start(ctx context.Context, config Config) (*Browser, error) {
	path, err := config.Find()
	if err != nil {
		return nil, err
	}
	ns, err := netns.New()
	if err != nil {
		return nil, err
	}
	b := &Browser{config: config, ns: ns}
	launch := launchChromium
	if config.Firefox {
		launch = launchFirefox
	}
	if b.engine, err = launch(b, path); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start %s: %w", path, err), ns.Close())
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if b.Version, err = b.engine.greet(ctx); err != nil {
		output, _ := os.ReadFile(b.file("log")) // only to explain the failure
		output = bytes.TrimSpace(output[max(0, len(output)-1000):])
		return nil, errors.Join(fmt.Errorf("cannot start %s: %w; its output ends with %q", path, err, output), b.Close())
	}
	return b, nil
}

func (b *Browser) file(name string) string { return filepath.Join(b.ns.Dir, name) }

// run starts the browser's process. The files are its descriptors from 3 up.
func (b *Browser) run(args, env []string, files ...*os.File) (*netns.Process, error) {
	log, err := os.Create(b.file("log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.ns.Dir, "TMPDIR=" + b.ns.Dir}, env...)
	return b.ns.Start(args, env, append([]*os.File{null, log, log}, files...)...)
}

// crashed tells the open tab that the browser has ended.
func (b *Browser) crashed() {
	if tab := b.tab.Load(); tab != nil {
		tab.fail(ErrCrashed)
	}
}

// Close kills the browser and removes its files.
func (b *Browser) Close() error {
	err := b.ns.Close()
	b.engine.close()
	return err
}

// Listen listens on a new loopback port that only this browser can reach.
func (b *Browser) Listen() (net.Listener, error) {
	return b.ns.Listen(netip.MustParseAddrPort("127.0.0.1:0"))
}

type params = map[string]any
