package trace_test

import (
	"reflect"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

func TestGroup(t *testing.T) {
	for name, c := range map[string]struct {
		a, b trace.Trace
		same bool
	}{
		"a copy and its parent":  {trace.Trace{ID: "a"}, trace.Trace{ID: "b", Parent: "a"}, true},
		"two legs":               {trace.Trace{ID: "a", Set: "s"}, trace.Trace{ID: "b", Parent: "c", Set: "s"}, true},
		"a path and its load":    {trace.Trace{ID: "a"}, trace.Trace{ID: "a-path0", Parent: "a", Set: "a"}, true},
		"a set named like an id": {trace.Trace{ID: "a"}, trace.Trace{ID: "b", Set: "a"}, false},
		"one name in two sets":   {trace.Trace{ID: "0-1", Origin: "x"}, trace.Trace{ID: "0-1", Origin: "y"}, false},
	} {
		if same := c.a.Group() == c.b.Group(); same != c.same {
			t.Errorf("%s: groups %q and %q", name, c.a.Group(), c.b.Group())
		}
	}
}

// Exported file names store keys, and would leave their groups if these changed.
func TestGroupKeysAreStable(t *testing.T) {
	for group, expected := range map[string]trace.GroupKey{
		"a":                       0xd24ec4f1a98c6e5b,
		"a@row-0123456700000000":  0x01234567a98c6e5b,
		"@group-0123456789abcdef": 0x0123456789abcdef,
	} {
		key := trace.HashGroup(group)
		member := trace.Trace{ID: "copy", Parent: "file name", Origin: key.Origin()}
		if key != expected || trace.HashGroup(member.Group()) != expected {
			t.Errorf("%s has the key %x and the member's group is %s; expected %x", group, key, member.Group(), expected)
		}
	}
}

func TestMakeBackgroundKeepsTheSite(t *testing.T) {
	for _, host := range []string{"", "www.site7.com", "m.site7.com"} {
		visit := trace.Trace{Label: "site7.com", Host: host}
		visit.MakeBackground()
		if visit.Label != "" || visit.Host != "site7.com" {
			t.Errorf("with the host %q: got %+v", host, visit)
		}
	}
}

func TestRecordHasTheEarliestVersionThatHoldsIt(t *testing.T) {
	for _, c := range []struct {
		trace   trace.Trace
		version byte
	}{
		{trace.Trace{ID: "a", Model: "paper", Study: true}, 1},
		{trace.Trace{ID: "a", Relay: "north"}, 2},
		{trace.Trace{Origin: "1f"}, 2},
		{trace.Trace{Untimed: true, Position: trace.Client}, 2},
		{trace.Trace{Trimmed: true}, 2},
	} {
		c.trace.Cells = []trace.Cell{{Dir: trace.ToServer}}
		record := trace.AppendRecord(nil, &c.trace)
		var got trace.Trace
		if err := got.UnmarshalBinary(record); err != nil {
			t.Fatal(err)
		}
		if record[0] != c.version || !reflect.DeepEqual(got, c.trace) {
			t.Errorf("%+v came back from version %d as %+v", c.trace, record[0], got)
		}
	}
}
