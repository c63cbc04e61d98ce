package run

import (
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/trace"
)

func TestCostIsOfTheTestedLoads(t *testing.T) {
	all := visits(1, 6, "", "a", "b")
	monitored := slices.DeleteFunc(slices.Clone(all), func(t trace.Trace) bool { return t.Label == "" })
	run := func(traces []trace.Trace) []*compare.Result {
		c := comparison(t, "none,tamaraw", "svm:c=8:gamma=0.1")
		c.Experiment.Setting = experiment.Closed
		return must(crossValidate(t.Context(), c, stored(t, traces), filepath.Join(t.TempDir(), "out")))(t).Results
	}
	var cells int64
	for _, load := range monitored {
		cells += int64(len(load.Cells))
	}
	want := run(monitored)
	for i, got := range run(all) {
		if !reflect.DeepEqual(got.Cost, want[i].Cost) {
			t.Errorf("%s costs %+v beside an untested background, and %+v without", got.Defense, got.Cost, want[i].Cost)
		}
		if got.Cost.Traces != int64(len(monitored)) || got.Cost.RealCells != cells {
			t.Errorf("%s counts %d traces and %d cells", got.Defense, got.Cost.Traces, got.Cost.RealCells)
		}
	}
}

func TestADefenseThatCannotRunIsRefusedBeforeTraining(t *testing.T) {
	timed, untimed := visits(1, 3, sites...), visits(1, 3, sites...)
	for i := range untimed {
		untimed[i].Untimed = true
		for j := range untimed[i].Cells {
			untimed[i].Cells[j].Time = 0
		}
	}
	for _, test := range []struct {
		defenses string
		traces   []trace.Trace
		want     string
	}{
		{"none,exec:false", timed, "the simulator"},
		{"none,front", untimed, "no times"},
	} {
		c := comparison(t, test.defenses, "svm:c=8:gamma=0.1")
		watch(c, func(classify.Job) error { return errors.New("a training began") })
		_, err := crossValidate(t.Context(), c, stored(t, test.traces), filepath.Join(t.TempDir(), "out"))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s ended with %v", test.defenses, err)
		}
	}
}
