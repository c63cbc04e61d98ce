// Package status holds the one report on a daemon from which its health check,
// its metrics, systemd's status line, `doctor` and `status` all derive, and
// carries it over a Unix socket.
package status

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/internal/text"
)

// The states of an instance.
const (
	Running      = "running"
	Unresponsive = "unresponsive"  // it has a status socket, and does not answer
	Locked       = "locked"        // a process with no status socket has its directories
	Stopped      = "stopped"       // it has run before
	NeverStarted = "never_started" // no daemon has used its directories
	Unreadable   = "unreadable"    // this user may not know
)

// A Report says how one instance is doing. In a study its counts move only with the batches.
type Report struct {
	Name      string `json:"name"`
	Config    string `json:"config"`
	State     string `json:"state"`
	Mode      string `json:"mode"`
	Recording bool   `json:"recording"` // a circuit that closed now would be stored
	Healthy   bool   `json:"healthy"`   // there are no Problems
	// Problems are the obstacles, each with its fix, and then the alarming losses.
	Problems []string `json:"problems"`

	TracesLastHour uint64 `json:"traces_last_hour"`
	TracesLastDay  uint64 `json:"traces_last_day"`
	BacklogBytes   int64  `json:"backlog_bytes"` // that NATS has yet to acknowledge
	ShardBytes     int64  `json:"shard_bytes"`
	DiskFreeBytes  int64  `json:"disk_free_bytes"` // beyond shards.reserve, on the fuller disk

	Losses []Loss `json:"losses"` // that nobody has acknowledged
	Gaps   []Gap  `json:"gaps"`   // of the last day

	Settings map[string]string `json:"settings,omitempty"` // the running daemon's Config.DigestValues
}

// A Loss is a LossCount in words.
type Loss struct {
	Kind string `json:"kind"`
	LossCount
	Alarming bool   `json:"alarming"` // it is among the Problems
	Detail   string `json:"detail"`
	Fix      string `json:"fix"`
}

// NewReport combines an instance's history with the obstacles, which keep traces from their sinks now.
func NewReport(cfg *config.Config, state string, obstacles []string, h *History, now time.Time) Report {
	h.Expire(now)
	disk, _ := cfg.MeasureFullerDisk()
	r := Report{
		Name: getInstanceName(cfg.Path), Config: cfg.Path, State: state, Mode: cfg.Tor.Mode, DiskFreeBytes: max(disk.Available(), 0),
		Problems: append([]string{}, obstacles...), Losses: []Loss{}, Gaps: append([]Gap{}, h.Gaps...),
	}
	for bucket, count := range h.Traces {
		r.TracesLastDay += count
		if bucket >= now.Add(-time.Hour).Unix()/bucketSeconds {
			r.TracesLastHour += count
		}
	}
	for _, kind := range LossKinds {
		count := h.Losses[kind.Name]
		if count.Count == 0 {
			continue
		}
		loss := Loss{
			Kind: kind.Name, LossCount: count, Alarming: kind.RequiresAck || now.Sub(count.Last) < time.Duration(cfg.Monitor.LossAlert),
			Detail: fmt.Sprintf("%s (%d, the last at %s)", kind.Problem, count.Count, formatTime(count.Last)),
			Fix:    kind.Fix + "; " + acknowledgeHint,
		}
		if r.Losses = append(r.Losses, loss); loss.Alarming {
			r.Problems = append(r.Problems, loss.Detail+"; "+loss.Fix)
		}
	}
	r.Healthy = len(r.Problems) == 0
	return r
}

func getInstanceName(configPath string) string {
	if configPath == config.PackagedDir+"/cellshift.toml" {
		return "default"
	}
	return strings.TrimSuffix(filepath.Base(configPath), ".toml")
}

// ListObstacles returns the Problems that are not losses.
func (r *Report) ListObstacles() []string {
	count := len(r.Problems)
	for _, loss := range r.Losses {
		if loss.Alarming {
			count--
		}
	}
	return r.Problems[:max(count, 0)]
}

// A Summary is the report of `cellshift status`.
type Summary struct {
	Instances []Report `json:"instances"`
}

// WriteText prints a paragraph for each instance.
func (s Summary) WriteText(w io.Writer) error {
	var lines []string
	add := func(format string, args ...any) {
		lines = append(lines, text.Printable(fmt.Sprintf(format, args...))+"\n")
	}
	for i, r := range s.Instances {
		if i > 0 {
			add("")
		}
		activity := "NOT recording"
		if r.Recording {
			activity = "recording in " + r.Mode + " mode"
		} else if r.State == Unreadable {
			activity = "unknown"
		}
		add("%s: %s (%s)", r.Name, activity, cmp.Or(r.Config, "no config file"))
		for _, obstacle := range r.ListObstacles() {
			add("  problem  %s", obstacle)
		}
		if r.State == Running || r.State == Stopped {
			add("  traces   %d in the last hour, %d in the last day", r.TracesLastHour, r.TracesLastDay)
			add("  backlog  %s for NATS", config.FormatSize(r.BacklogBytes))
			add("  disk     %s of shards, %s free beyond the reserve", config.FormatSize(r.ShardBytes), config.FormatSize(r.DiskFreeBytes))
		}
		for _, loss := range r.Losses {
			add("  loss     %s; %s", loss.Detail, loss.Fix)
		}
		for _, gap := range r.Gaps {
			add("  gap      %s", gap)
		}
	}
	_, err := io.WriteString(w, strings.Join(lines, ""))
	return err
}
