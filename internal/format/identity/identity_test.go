package identity

import (
	"testing"

	"github.com/cellshift/cellshift/trace"
)

var sample = trace.Trace{
	ID: "5f0c1d2e3a4b5c6d7e8f90a1b2c3d4e5", Label: "a.test", Position: trace.Exit, Day: 20000, Port: 443,
	Cells: []trace.Cell{{Dir: 1}, {Time: 1_500_000, Dir: 1, Relay: trace.RelayBegin}, {Time: 1_550_000, Dir: -1}},
}

// Stored files hold digests, and would be refused if these came out otherwise.
func TestDigestsNeverChange(t *testing.T) {
	numbered := sample
	Number(&numbered, 7)
	check := Digest(0).AddCells(sample.Cells).String()
	if check != "09f6ad702c719df4" || numbered.Origin != "row-3870a0c33a704ba5" {
		t.Errorf("got the check %s and the origin %s", check, numbered.Origin)
	}
}

func TestNumberedLegsStayOneFamily(t *testing.T) {
	a, b := trace.Trace{Set: "s", Cells: sample.Cells}, trace.Trace{Set: "s"}
	Number(&a, 1)
	Number(&b, 1)
	if a.Group() != b.Group() || a.ID == b.ID {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func BenchmarkParse(b *testing.B) {
	kept := Keep(&sample, 1)
	line := kept.AppendLine(nil)
	for b.Loop() {
		if _, err := Parse(line); err != nil {
			b.Fatal(err)
		}
	}
}
