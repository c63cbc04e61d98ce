package defense

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

// A script is a defense that does the same whatever the trace.
type script func(w *Wire)

func (script) Check() error { return nil }

func (s script) Defend(_ context.Context, w *Wire, _ *trace.Trace, _ *rand.Rand) error {
	s(w)
	return nil
}

func send(w *Wire, milliseconds ...int64) {
	for _, c := range cellsAt(milliseconds...) {
		w.Put(c.Time, c.Dir)
		w.Carry()
	}
}

func TestPathsAreTracesOfOneGroup(t *testing.T) {
	s := Simulator{Options: Options{Defense: script(func(w *Wire) {
		send(w, 1)
		w.Take(3)
		send(w, -2)
		w.Take(0)
		send(w, 3)
	})}}
	got, err := s.Defend(t.Context(), &trace.Trace{ID: "a", Cells: cellsAt(1, -2, 3)})
	if err != nil || len(got) != 2 {
		t.Fatalf("got %v and %v", got, err)
	}
	if !slices.Equal(got[0].Cells, cellsAt(1, 3)) || !slices.Equal(got[1].Cells, cellsAt(-2)) {
		t.Errorf("got %v", got)
	}
	if got[0].ID == got[1].ID || got[0].Group() != got[1].Group() {
		t.Errorf("the paths are %+v", got)
	}
}

func TestFaultyDefenseIsRefused(t *testing.T) {
	for name, faulty := range map[string]script{
		"silent":       func(*Wire) {},
		"drops a cell": func(w *Wire) { send(w, 1) },
		"goes back":    func(w *Wire) { send(w, 2, 1) },
		"no direction": func(w *Wire) { w.Put(0, 0); send(w, 1, 2) },
		"no packet":    func(w *Wire) { w.Carry(); send(w, 2) },
	} {
		s := Simulator{Options: Options{Defense: faulty}}
		_, err := s.Defend(t.Context(), &trace.Trace{Cells: cellsAt(1, 2)})
		if err == nil || !strings.Contains(err.Error(), "the defense") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
