package defense_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/trace"
)

// echo answers each real cell with a dummy in the other direction.
type echo struct{}

func (echo) Check() error { return nil }

func (echo) Defend(_ context.Context, w *defense.Wire, t *trace.Trace, _ *rand.Rand) error {
	for _, c := range t.Cells {
		w.Put(c.Time, c.Dir)
		w.Carry()
		w.Put(c.Time, -c.Dir)
	}
	return nil
}

// A defense of your own is two methods. run.Defend takes the same Options, and defends a whole input.
func ExampleDefense() {
	visit := trace.Trace{Cells: []trace.Cell{{Time: 0, Dir: trace.ToServer}, {Time: 80_000, Dir: trace.ToClient}}}
	simulator := defense.Simulator{Options: defense.Options{Defense: echo{}}}
	defended, err := simulator.Defend(context.Background(), &visit)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d packets, %.0f%% overhead\n", len(defended[0].Cells), 100*simulator.Report.Bandwidth)
	// Output: 4 packets, 100% overhead
}

func ExampleTable() {
	choice, err := defense.Table().Choose("front:n=1000:max-window=8")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", choice.Value)
	// Output: &{Dummies:1000 MinWindow:1s MaxWindow:8s ClientDummies:0 ServerDummies:0}
}
