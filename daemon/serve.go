package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/daemon/status"
)

const (
	// A scraper that misbehaves must cost the recording nothing.
	maxScrapers   = 16
	scrapeTimeout = 10 * time.Second
)

// Serve is New and Run as a service: it also tells systemd how the daemon is
// doing, and serves the metrics and the health check if cfg asks for them.
func Serve(ctx context.Context, cfg config.Config, log *slog.Logger) error {
	err := serve(ctx, cfg, log)
	if err != nil {
		notify(err.Error())
	}
	return err
}

func serve(ctx context.Context, cfg config.Config, log *slog.Logger) error {
	listener, err := listenForScrapes(ctx, cfg.Monitor)
	if err != nil {
		return fmt.Errorf("monitor.listen: %w", err)
	}
	if listener != nil {
		defer func() { _ = listener.Close() }()
	}
	d, err := New(cfg, log)
	if err != nil {
		return err
	}
	markDirs(ctx, cfg, d.log)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	helpers.Go(func() { d.supervise(ctx) })
	if listener != nil {
		server := &http.Server{
			Handler: d.handler(), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
			ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout, MaxHeaderBytes: 16 << 10,
		}
		defer func() { _ = server.Close() }()
		log.Info("serving /metrics and /healthz", "address", listener.Addr())
		helpers.Go(func() {
			if err := server.Serve(netutil.LimitListener(listener, maxScrapers)); !errors.Is(err, http.ErrServerClosed) {
				log.Error("no longer serving metrics; restart the daemon", "cause", err)
			}
		})
	}
	return d.Run(ctx)
}

// serveStatus answers `doctor` and `status` until ctx ends.
func (d *Daemon) serveStatus(ctx context.Context) {
	err := status.Serve(ctx, &d.cfg, func(acknowledged *status.Report) status.Report {
		if acknowledged != nil {
			d.store.tracker.save(func(h *status.History, _ time.Time) { h.Acknowledge(acknowledged) })
		}
		return d.evaluate(d.Stats())
	})
	if err != nil {
		d.log.Error("`doctor` and `status` cannot reach this daemon", "cause", err)
	}
}

func (d *Daemon) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(d.registry(), promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /healthz", func(reply http.ResponseWriter, _ *http.Request) {
		if report := d.evaluate(d.Stats()); !report.Healthy {
			http.Error(reply, strings.Join(report.Problems, "\n"), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(reply, "ok\n")
	})
	return mux
}

// listenForScrapes returns nil if nothing is to be served.
func listenForScrapes(ctx context.Context, m config.MonitorConfig) (net.Listener, error) {
	address, err := m.ParseAddress()
	if !address.IsValid() {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address.String())
	if err != nil {
		return nil, fmt.Errorf("%w; give each daemon a free port of its own, above 1023", err)
	}
	return listener, nil
}
