package compare_test

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/trace"
)

func ExampleParseDefenses() {
	defenses, err := compare.ParseDefenses("none", "front:dummies=500,1700")
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range defenses {
		fmt.Println(d.Name)
	}
	// Output:
	// none
	// front:dummies=500
	// front:dummies=1700
}

// A defense of your own joins the list as compare.Defense{Name: "mine", Defense: mine}.
// run.Compare reads the traces from files instead, and writes the report.
func ExampleComparison_Run() {
	defenses, err := compare.ParseDefenses("none,buflo")
	if err != nil {
		log.Fatal(err)
	}
	attacks, err := compare.ParseAttacks("Total", "nearest")
	if err != nil {
		log.Fatal(err)
	}
	read := func(_ context.Context, _ bool, use func(trace.Reader) error) error {
		var traces trace.Slice
		for i := range 20 {
			cells := slices.Repeat([]trace.Cell{{Dir: trace.ToClient}}, 10+i%2)
			traces = append(traces, trace.Trace{ID: fmt.Sprint("load", i), Label: fmt.Sprint("site", i%2), Cells: cells})
		}
		return use(&traces)
	}
	c := compare.Comparison{Defenses: defenses, Attacks: attacks}
	results, err := c.Run(context.Background(), compare.Inputs{Train: []compare.Input{{Name: "two sites", ReadTraces: read}}})
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results.Results {
		fmt.Println(result.Defense, result.Accuracy)
	}
	// Output:
	// none 100.00%
	// buflo 50.00%
}
