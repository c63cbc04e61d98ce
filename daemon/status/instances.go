package status

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/cellshift/cellshift/daemon/config"
	"github.com/cellshift/cellshift/sink"
)

func newUnreadable(configPath, problem string) Report {
	return Report{Name: getInstanceName(cmp.Or(configPath, "unknown")), Config: configPath, State: Unreadable, Problems: []string{problem}}
}

// Get returns the report of cfg's daemon or, if that is not running, what it left in its directories.
func Get(ctx context.Context, cfg *config.Config) Report {
	if report, found := queryInstance(ctx, cfg, request{}); found {
		return report
	}
	var exit sink.Header
	var usage sink.Usage
	for _, dir := range cfg.Dirs() {
		header, shards, err := sink.ReadDir(dir.Path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return newUnreadable(cfg.Path, "cannot read its state: "+err.Error())
		}
		if dir.Path == cfg.Shards.ExitDir {
			exit = header
		}
		for i := range shards {
			usage.Add(&shards[i], 1)
		}
	}
	history := LoadHistory(exit)
	state, problem := Stopped, "it has been stopped, so nothing is recorded"
	switch {
	case sink.InUse(cfg.Shards.ExitDir):
		state = Locked
		problem = "its directories are in use by a replay, or by a daemon that is starting, " +
			"of an earlier release or in another network namespace"
	case exit.Daemon == nil:
		state, problem = NeverStarted, "it has not been started yet"
	case history.Failure != "":
		problem = "it is not running; it last stopped because " + history.Failure
	case history.Running:
		problem = "it is not running, and did not stop cleanly"
	}
	report := NewReport(cfg, state, []string{problem}, history, time.Now())
	report.ShardBytes, report.BacklogBytes = usage.Total, usage.Backlog
	return report
}

// Acknowledge clears the losses and gaps of a report, whether or not the daemon is running.
func Acknowledge(ctx context.Context, cfg *config.Config, seen Report) error {
	if report, found := queryInstance(ctx, cfg, request{Acknowledge: &seen}); found && report.State != Running {
		return errors.New(strings.Join(report.Problems, " | "))
	} else if found {
		return nil
	}
	var damagedCount uint64
	dir, err := sink.OpenDir(cfg.Shards.ExitDir, sink.DirOptions{Warn: func(err error) {
		if errors.Is(err, sink.ErrDamaged) {
			damagedCount++
		}
	}})
	if err != nil {
		return err
	}
	history := LoadHistory(dir.Header())
	history.Acknowledge(&seen)
	if damagedCount > 0 {
		history.AddLoss("damaged_shard", damagedCount, time.Now())
	}
	history.Store(dir)
	return dir.Close()
}

// Summarize reports on the instance of each config, and with all on every other
// daemon that is running too. It then leaves out those that were never started, unless there is no other.
func Summarize(ctx context.Context, configPaths []string, all bool) Summary {
	reports, otherSockets := []Report{}, listSockets(socketPrefix)
	for _, path := range configPaths {
		cfg, err := config.Load(path)
		if err != nil {
			reports = append(reports, newUnreadable(path, err.Error()))
			continue
		}
		reports = append(reports, Get(ctx, &cfg))
		prefix := getSocketPrefix(&cfg)
		otherSockets = slices.DeleteFunc(otherSockets, func(name string) bool { return strings.HasPrefix(name, prefix) })
	}
	if all {
		for _, socket := range otherSockets {
			if report, found := query(ctx, socket, request{}, func(int) bool { return true }); found {
				reports = append(reports, report)
			}
		}
		if started := slices.DeleteFunc(slices.Clone(reports), func(r Report) bool { return r.State == NeverStarted }); len(started) > 0 {
			reports = started
		}
	}
	for i := range reports {
		reports[i].Settings = nil
	}
	return Summary{reports}
}
