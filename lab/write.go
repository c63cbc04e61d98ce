package lab

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/cellshift/cellshift/eval/distance"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// A circuit is what is known of one circuit of a load.
type circuit struct {
	label, set  string
	exit, truth distance.Directions
}

// write keeps the circuits of the loads that labels names, gives the guard's
// traces the exit's ids, and measures the distances.
func (r *recording) write(ctx context.Context, job *output.Job, out string, labels map[string]string) (*Report, error) {
	circuits := map[string]*circuit{}
	recorded := map[string]bool{}
	err := copyTraces(ctx, job, r.exit, filepath.Join(out, "exit"), func(t *trace.Trace) bool {
		label, ok := labels[t.Label]
		if ok {
			recorded[t.Label], t.Label = true, label
			circuits[t.ID] = &circuit{label: label, set: t.Set, exit: distance.DirectionsOf(t.Cells)}
		}
		return ok
	})
	if err != nil {
		return nil, err
	}
	if len(recorded) != len(labels) {
		return nil, fmt.Errorf("the exit recorded only %d of %d loads", len(recorded), len(labels))
	}

	report := &Report{}
	err = copyTraces(ctx, job, r.truth, filepath.Join(out, "truth"), func(t *trace.Trace) bool {
		t.ID = r.exitKeys[t.ID]
		c := circuits[t.ID]
		m, closed := r.markers[t.ID]
		keep := c != nil && closed
		if keep {
			t.Cells = m.remove(t.Cells)
			t.Label, t.Set, c.truth = c.label, c.set, distance.DirectionsOf(t.Cells)
			report.Circuits++
		}
		return keep
	})
	if err != nil {
		return nil, err
	}
	if report.Circuits != len(circuits) {
		return nil, fmt.Errorf("the guard recorded only %d of %d circuits", report.Circuits, len(circuits))
	}

	err = copyTraces(ctx, job, r.entry, filepath.Join(out, "entry"), func(t *trace.Trace) bool {
		c := circuits[t.ID]
		if c != nil {
			t.Label = c.label
			report.Unshifted.Add(distance.Between(c.exit, c.truth))
			report.Shifted.Add(distance.Between(distance.DirectionsOf(t.Cells), c.truth))
		}
		return c != nil
	})
	if err != nil {
		return nil, err
	}
	if report.Shifted.Pairs == 0 {
		return nil, fmt.Errorf("none of %d circuits has an RTT estimate, so none could be shifted", report.Circuits)
	}
	report.NoRTT = report.Circuits - report.Shifted.Pairs
	report.Ratio = report.Shifted.Levenshtein.Mean / report.Unshifted.Levenshtein.Mean
	return report, nil
}

// copyTraces writes the traces that keep accepts, as it has changed them.
func copyTraces(ctx context.Context, job *output.Job, from []string, to string, keep func(*trace.Trace) bool) error {
	out, err := pipeline.Create(to, pipeline.WriteOptions{Job: job})
	if err != nil {
		return err
	}
	defer out.Abort()
	err = eachTrace(ctx, from, func(t *trace.Trace) error {
		if !keep(t) {
			return nil
		}
		return trace.Write(out, []trace.Trace{*t})
	})
	if err != nil {
		return err
	}
	return out.Close()
}

// eachTrace visits the traces of some directories, in order.
func eachTrace(ctx context.Context, dirs []string, visit func(*trace.Trace) error) error {
	for _, dir := range dirs {
		err := pipeline.Source{Name: dir}.Read(ctx, func(in *pipeline.Input) error { return walk.Each(ctx, in, visit) })
		if err != nil {
			return err
		}
	}
	return nil
}
