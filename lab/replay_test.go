package lab_test

import (
	"bytes"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cellshift/cellshift/lab"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// data returns n DATA cells that pass at one time.
func data(at time.Duration, dir int8, n int) []trace.Cell {
	return slices.Repeat([]trace.Cell{{Time: at.Microseconds(), Dir: dir, Cmd: trace.CmdRelay, Relay: trace.RelayData}}, n)
}

func store(t *testing.T, traces []trace.Trace) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "in.cells.zst")
	if err := pipeline.WriteAll(name, traces, pipeline.WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestReplay(t *testing.T) {
	t.Parallel()
	const up, down, ms = trace.ToServer, trace.ToClient, time.Millisecond
	begin := []trace.Cell{{Dir: up, Cmd: trace.CmdRelay, Relay: trace.RelayBegin}}
	hashed := "hmac-" + strings.Repeat("5a", 16)
	sources := []trace.Trace{
		{
			ID: "page", Label: hashed, Day: 3, Port: 8443, Relay: "exit-1", Position: trace.Exit, Study: true, Truncated: true,
			Cells: slices.Concat(begin, data(time.Minute, up, 2), data(time.Minute+100*ms, down, 90)),
		},
		{ID: "silent", Cells: begin},
		{
			ID: "idle", Label: "a/b c",
			Cells: slices.Concat(data(0, up, 1), data(ms, down, 5), data(time.Hour, up, 3), data(time.Hour, down, 7)),
		},
		{ID: "leg", Set: "set1", Cells: slices.Concat(data(0, down, 40), data(50*ms, up, 1))},
	}
	notes, out := new(trace.Notes), filepath.Join(t.TempDir(), "out")
	var log bytes.Buffer
	replay := lab.Replay{In: pipeline.Source{Name: store(t, sources), Options: pipeline.ReadOptions{Notes: notes}}, Copies: 2}
	report, err := replay.Run(t.Context(), out, lab.Config{Loads: 1, Sites: 1, Parallel: 3, Seed: 1, Log: &log})
	if err != nil {
		t.Fatal(err)
	}
	if report.Traces != 4 || report.LeftOut != 1 || report.Replays != 6 || report.Cells != 2*(92+16+41) || report.Miscounted > 2 {
		t.Errorf("report: %+v", report)
	}
	expected := []string{"traces left out for having no DATA cell to play: 1", pipeline.NoteTruncated + ": 1"}
	if !slices.Equal(notes.Lines(), expected) {
		t.Errorf("notes: %q", notes.Lines())
	}
	checkPrivate(t, out)
	if strings.Contains(log.String(), hashed) {
		t.Errorf("the log has a label: %s", &log)
	}

	truths, exits := read(t, out+"/truth"), read(t, out+"/exit")
	if len(truths) != 6 || !slices.Equal(slices.Sorted(maps.Keys(truths)), slices.Sorted(maps.Keys(exits))) {
		t.Fatalf("%d true and %d exit traces, or their ids differ", len(truths), len(exits))
	}
	for id, truth := range truths {
		i := slices.IndexFunc(sources, func(s trace.Trace) bool { return s.ID == id || s.ID == truth.Parent })
		if i < 0 {
			t.Fatalf("%s has no source", id)
		}
		source := sources[i]
		sameIdentity := truth.Group() == source.Group() && truth.Label == source.Label && truth.Host == "" && truth.Day == source.Day &&
			truth.Port == source.Port && truth.Relay == source.Relay && truth.Study == source.Study && truth.Truncated == source.Truncated
		if !sameIdentity || truth.Position != trace.Entry || truth.Model != lab.ReplayModel || (id == source.ID) != (truth.Copy == 0) {
			truth.Cells = nil
			t.Errorf("the replay of %s is %+v", source.ID, truth)
			continue
		}
		// The guard also sees the circuit built, and CONNECTED.
		if extra := count(truth.Cells, down) - count(source.Cells, down); extra < 2 || extra > 8 {
			t.Errorf("%s: the guard saw %d more cells toward the client than were played", source.ID, extra)
		}
		for _, view := range []trace.Trace{truth, exits[id]} {
			checkIdleTime(t, source.ID == "idle", view)
		}
	}
}

// checkIdleTime looks for the skipped hour, with all of the last answer behind it.
func checkIdleTime(t *testing.T, idle bool, view trace.Trace) {
	t.Helper()
	late := slices.DeleteFunc(view.Cells, func(c trace.Cell) bool { return c.Time < (time.Hour - time.Minute).Microseconds() })
	switch {
	case !idle && len(late) > 0:
		t.Errorf("%s at the %s: %d cells are an hour late", view.ID, view.Position, len(late))
	case idle && (count(late, trace.ToClient) != 7 || late[len(late)-1].Time > (time.Hour+5*time.Minute).Microseconds()):
		t.Errorf("%s at the %s: the cells after the idle hour are %v", view.ID, view.Position, late)
	}
}

func checkPrivate(t *testing.T, dir string) {
	t.Helper()
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
