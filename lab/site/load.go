package site

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// connections is how many a browser opens to one host.
const connections = 6

// A DialFunc connects to "host:port".
type DialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// Load fetches the site from host, which is directly under Domain, and closes
// its connections. It returns the bytes in the page and its objects.
func (s *Site) Load(ctx context.Context, dial DialFunc, host string) (int64, error) {
	roots := x509.NewCertPool()
	roots.AddCert(s.cert.Leaf)
	transport := &http.Transport{
		DialContext:         dial,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		MaxConnsPerHost:     connections,
		MaxIdleConnsPerHost: connections,
	}
	defer transport.CloseIdleConnections()

	group, ctx := errgroup.WithContext(ctx)
	var total atomic.Int64
	var fetch func(path string)
	fetch = func(path string) {
		group.Go(func() error {
			size, links, err := get(ctx, transport, "https://"+host+path)
			total.Add(size)
			for _, link := range links {
				path, _, _ := strings.Cut(strings.TrimPrefix(link, "<"), ">")
				fetch(path)
			}
			return err
		})
	}
	fetch("/")
	err := group.Wait()
	return total.Load(), err
}

func get(ctx context.Context, transport *http.Transport, url string) (size int64, links []string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, fmt.Errorf("%s: %w", url, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	if size, err = io.Copy(io.Discard, response.Body); err != nil {
		return size, nil, fmt.Errorf("%s: %w", url, err)
	}
	return size, response.Header.Values("Link"), nil
}
