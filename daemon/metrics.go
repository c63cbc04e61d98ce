package daemon

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/cellshift/cellshift/daemon/status"
)

// registry holds the metrics of docs/monitoring.md.
func (d *Daemon) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics{d})
	if d.sealer == nil {
		// Bytes allocated and CPU time move with each circuit, which in a study nothing may show.
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return registry
}

// metrics takes all of a scrape's counts from one Stats, so that they add up.
type metrics struct{ *Daemon }

// Describe sends nothing, since which metrics exist depends on the state.
func (metrics) Describe(chan<- *prometheus.Desc) {}

func (m metrics) Collect(to chan<- prometheus.Metric) {
	s, live, out := m.Stats(), m.getLiveness(), scrape(to)
	report := m.evaluate(s)

	out.gauge("info", "Always 1; the label is the mode.", 1, "mode", m.cfg.Tor.Mode)
	out.flag("healthy", "Whether /healthz answers 200.", report.Healthy)
	lossCounts := map[string]uint64{}
	for _, loss := range report.Losses {
		lossCounts[loss.Kind] = loss.Count
	}
	for _, kind := range status.LossKinds {
		out.gauge("unacknowledged_losses", "Losses that no operator has acknowledged, in this run or an earlier one.",
			float64(lossCounts[kind.Name]), "kind", kind.Name)
	}
	out.flag("last_stop_unclean", "Whether the run before this one was killed.", s.UncleanStops > 0)
	out.flag("tor_attached", "Whether events are flowing from tor.", s.Attached)
	out.counter("tor_attaches_total", "Connections made to tor.", s.Attaches)
	out.age("tor_last_answer_age_seconds", "Time since tor last answered the periodic question for its status.", live.lastResponseAt)
	if m.sealer == nil {
		out.age("tor_last_event_age_seconds", "Time since tor last reported a circuit, or else since the start.",
			cmp.Or(live.lastEventAt, m.startedAt))
	}

	out.counter("circuits_opened_total", "Circuits that tor began to report.", s.Opened)
	out.counter("circuits_published_total", "Circuits whose trace is stored.", s.Published)
	for reason, n := range s.Dropped {
		out.counter("circuits_dropped_total", "Circuits that gave no trace.", n, "reason", reason)
	}
	out.gauge("circuits_open", "Circuits that have not closed yet.", float64(s.Open))
	out.gauge("circuits_queued", "Closed circuits on their way to the disk.", float64(s.Queued))
	outcomes := map[string]uint64{"shifted": s.Shifted, "unshifted": s.Unshifted, "unshiftable": s.Unshiftable, "entry_lost": s.EntryLost}
	for outcome, n := range outcomes {
		out.counter("exit_traces_total", "Published exit traces, by what became of their shifted form.", n, "outcome", outcome)
	}
	out.counter("cells_published_total", "Cells in the published traces.", s.Cells)
	out.counter("malformed_lines_total", "Lines from tor that broke the protocol.", s.MalformedLines)
	out.gauge("collector_bytes", "Memory held for open circuits.", float64(s.OpenBytes))
	out.gauge("collector_limit_bytes", "collector.max_memory.", float64(m.cfg.Collector.MaxMemory))

	for reason, n := range map[string]uint64{"backlog": s.Tor.Circuits, "unheard": s.Tor.Unheard} {
		out.counter("tor_dropped_circuits_total", "Circuits that tor never announced, since tor started.", n, "reason", reason)
	}
	out.counter("tor_dropped_cells_total", "Cells that tor left out of announced circuits, since tor started.", s.Tor.Cells)

	for name, feed := range s.NATS {
		out.flag("nats_connected", "Whether the stream is taking traces.", feed.Connected, "stream", name)
		out.gauge("nats_lag_bytes", "Bytes of shards that the stream has not acknowledged.", float64(feed.Backlog), "stream", name)
		out.counter("nats_published_total", "Messages that the stream acknowledged.", feed.Published, "stream", name)
		out.counter("nats_oversized_total", "Traces too large for the stream, which stay in the shards.", feed.Oversized, "stream", name)
		out.counter("nats_missing_shards_total", "Shards taken away before the stream had all of them.", feed.Missing, "stream", name)
	}

	out.gauge("shards_bytes", "Size of both directories of shards.", float64(s.DiskBytes))
	if m.cfg.Shards.MaxDisk > 0 {
		out.gauge("shards_limit_bytes", "shards.max_disk.", float64(m.cfg.Shards.MaxDisk))
	}
	for _, dir := range m.cfg.Dirs() {
		if disk, err := m.cfg.Shards.MeasureDisk(dir.Path); err == nil {
			out.gauge("disk_free_bytes", "Space left on the disk that holds a shard directory.", float64(disk.Free), "folder", dir.Name)
			out.gauge("disk_size_bytes", "Size of the disk that holds a shard directory.", float64(disk.Size), "folder", dir.Name)
			out.gauge("disk_reserve_bytes", "Space that the daemon leaves on that disk.", float64(disk.Reserve), "folder", dir.Name)
		}
	}
}

// A scrape takes metrics by their names without the prefix. A label is given as
// its name and value.
type scrape chan<- prometheus.Metric

func (s scrape) add(kind prometheus.ValueType, name, help string, value float64, label []string) {
	labels := prometheus.Labels{}
	if len(label) > 0 {
		labels[label[0]] = label[1]
	}
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("cellshift_"+name, help, nil, labels), kind, value)
}

func (s scrape) counter(name, help string, value uint64, label ...string) {
	s.add(prometheus.CounterValue, name, help, float64(value), label)
}

func (s scrape) gauge(name, help string, value float64, label ...string) {
	s.add(prometheus.GaugeValue, name, help, value, label)
}

func (s scrape) flag(name, help string, set bool, label ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(name, help, value, label...)
}

// age leaves out what has never happened.
func (s scrape) age(name, help string, then time.Time) {
	if !then.IsZero() {
		s.gauge(name, help, time.Since(then).Round(time.Second).Seconds())
	}
}
