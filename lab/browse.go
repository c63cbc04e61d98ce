package lab

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"

	"github.com/cellshift/cellshift/lab/crawl"
	"github.com/cellshift/cellshift/lab/crawl/capture"
	"github.com/cellshift/cellshift/lab/site"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/torctl"
)

// token is no secret: an exit in testnet mode accepts any.
const token = "cellshiftlabtoken"

// A target is what one load asks for.
type target struct {
	label    string
	instance int // how many earlier loads have this label
	domain   string
	serve    func(net.Listener, *rand.Rand) (stop func())

	site    *site.Site // or else
	keyword string     // or else
	play    func(ctx context.Context, client *torlab.Node, host string) error
}

// targets makes up the sites or the engine, and returns the target of each load.
func (c Config) targets() (func(load int) target, error) {
	if c.Keywords > 0 {
		engine, err := site.NewEngine("search.test", c.SiteSeed)
		return func(i int) target {
			t := target{domain: engine.Domain, serve: engine.Serve}
			// Background loads are spread evenly over the run, or a change in
			// the machine's speed would tell them apart.
			before := int64(i) * int64(c.Background) / int64(c.Total())
			after := int64(i+1) * int64(c.Background) / int64(c.Total())
			if after > before {
				t.keyword, t.instance = engine.Keyword(c.Keywords+int(before)), int(before)
			} else {
				i -= int(before)
				t.keyword = engine.Keyword(i % c.Keywords)
				t.label, t.instance = t.keyword, i/c.Keywords
			}
			return t
		}, err
	}
	model := site.Varied
	if c.Browser {
		model = site.Alike
	}
	sites := make([]*site.Site, min(c.Sites, c.Loads))
	for i := range sites {
		var err error
		if sites[i], err = model.New(fmt.Sprintf("site%02d.test", i), draws(c.SiteSeed, siteStreams, i)); err != nil {
			return nil, err
		}
	}
	return func(i int) target {
		s := sites[i%len(sites)]
		return target{label: s.Domain, instance: i / len(sites), domain: s.Domain, serve: s.Serve, site: s}
	}, nil
}

func (c Config) browser() crawl.Browser {
	config := crawl.Browser{Firefox: c.Firefox, Program: c.Chromium, NoJavaScript: c.NoJavaScript, AnyCert: true}
	if c.Firefox {
		config.Program = c.FirefoxPath
	}
	return config
}

// A fetcher makes one load through one client, from a host that serves the target.
type fetcher func(ctx context.Context, t target, host string) error

// withBrowser calls work with a fetcher that crawls through the client.
func (l *loader) withBrowser(ctx context.Context, client *torlab.Node, work func(fetcher) error) (err error) {
	ns := l.network.Namespace
	crawler, err := crawl.Open(ctx, crawl.Config{
		Tor: torctl.Config{Address: client.ControlSocket}, Token: token,
		Browser: l.config.browser(),
		Conflux: l.config.Conflux, Capture: l.config.Capture, Optimistic: l.config.Optimistic,
		PlainMarkers: true, Timeout: loadTimeout, OutageTimeout: loadTimeout, Wait: l.config.drainTime(),
		Listen: func() (net.Listener, error) { return ns.Listen(netip.AddrPortFrom(client.Addr, 0)) },
		Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
			to, err := netip.ParseAddrPort(address)
			if err != nil {
				return nil, err
			}
			return ns.Dial(ctx, client.Addr, to)
		},
	})
	if err != nil {
		return fmt.Errorf("%s: %w", client.Name, err)
	}
	defer func() { err = errors.Join(err, crawler.Close()) }()
	return work(func(ctx context.Context, t target, host string) error {
		visit := crawl.Visit{Label: host, URL: "https://" + host + "/"}
		if t.keyword != "" {
			visit.MinBytes = crawl.MinResultBytes
			if l.config.Typed {
				visit.Keys = t.keyword
			} else {
				visit.URL += "search?q=" + url.QueryEscape(t.keyword)
			}
		}
		result, err := crawler.Load(ctx, visit)
		switch {
		case err != nil:
			return err
		case result.Outcome != crawl.OK:
			return errors.New(result.Reason)
		case l.config.Capture:
			_, err = capture.Save(filepath.Join(l.out, "captures"), t.label, t.instance, result.Pcap)
		}
		return err
	})
}
