package loadlog

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

// firstRelease is the log of a crawl by the first release, resumed with numbered labels.
const firstRelease = "testdata/first-release.jsonl"

func readFile(tb testing.TB, path string) []byte {
	tb.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return text
}

// readReleasedLog checks that every value in a released log is read.
func readReleasedLog(t *testing.T, path string) Log {
	log, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	var again bytes.Buffer
	for _, e := range log.Entries {
		if err := json.NewEncoder(&again).Encode(e); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(bytes.ReplaceAll(again.Bytes(), []byte(`,"failed_requests":0`), nil), readFile(t, path)) {
		t.Errorf("%s was read as %s", path, &again)
	}
	return log
}

func TestSecondReleaseOpensWhole(t *testing.T) {
	log := readReleasedLog(t, "testdata/second-release.jsonl")
	// These are the traces that the exit stored for that crawl.
	kept := keep(NewMatcher([]Log{log}, nil), []trace.Trace{
		{ID: "c8d64ea92db6a0005390e3a2f3f12df0", Label: "Café au lait"}, {ID: "cfb747b6d168e073f9c0f3e00204c29d", Label: "gone"},
	})
	if !slices.Equal(kept, []string{"Café au lait"}) {
		t.Errorf("kept %q", kept)
	}
}

func TestFirstReleaseOpensWhole(t *testing.T) {
	log := readReleasedLog(t, firstRelease)

	// These are the labels that the exit stored for that crawl.
	m := NewMatcher([]Log{log}, nil)
	kept := keep(m, labelled("Café au lait", "front", "gone", "gone#4", "Café au lait#6", "another crawl's"))
	if expected := []string{"Café au lait", "front", "Café au lait"}; !slices.Equal(kept, expected) {
		t.Errorf("kept %q", kept)
	}
	if phrase, count := m.Unmet(); count != 1 || !strings.Contains(phrase, `"front" at `+firstRelease+":5") {
		t.Errorf("%d %s", count, phrase)
	}
}

func TestReadAsSavedByAnEditor(t *testing.T) {
	text := strings.ReplaceAll(strings.TrimSpace(string(readFile(t, firstRelease))), "\n", "\r\n\r\n")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, Name), []byte("\ufeff"+text), 0o600); err != nil {
		t.Fatal(err)
	}
	if log, err := Read(dir); err != nil || len(log.Entries) != 6 || log.Entries[5].Line != 11 {
		t.Errorf("got %+v: %v", log, err)
	}
}

func labelled(labels ...string) (traces []trace.Trace) {
	for _, label := range labels {
		traces = append(traces, trace.Trace{ID: strings.Repeat("0", 32), Label: label})
	}
	return traces
}

func keep(m *Matcher, traces []trace.Trace) (labels []string) {
	for _, t := range traces {
		if m.Keep(&t) {
			labels = append(labels, t.Label)
		}
	}
	return labels
}

func TestMatchByID(t *testing.T) {
	entry := func(outcome Outcome) Entry {
		return Entry{Label: "a", Result: Result{Outcome: outcome, Marked: "a", ID: NewID("a", 120)}}
	}
	log := Log{Entries: []Entry{entry(OK), entry(Failed), entry(OK), entry(OK), entry(OK)}}
	traces := labelled("a")
	for _, e := range log.Entries[:4] {
		traces = append(traces, labelled(Tag(e.Marked, e.ID))...)
	}
	for i := range traces[:4] { // the last is as an older daemon stores it
		Untag(&traces[i])
	}
	traces[3].Parent, traces[3].ID = traces[3].ID, "a copy"

	var notes trace.Notes
	m := NewMatcher([]Log{log}, &notes)
	kept := keep(m, traces)
	_, unmet := m.Unmet()
	if !slices.Equal(kept, []string{"a", "a", "a"}) || unmet != 1 || notes.Counts()[NoteFailed] != 1 || len(traces[1].ID) != 32 {
		t.Errorf("kept %q, missed %d and noted %v", kept, unmet, notes.Lines())
	}
}

func TestMixedLabelWithoutIDsIsLeftOut(t *testing.T) {
	log := Log{Entries: []Entry{{Result: Result{Outcome: OK, Marked: "a"}}, {Result: Result{Outcome: TimedOut, Marked: "a"}}}}
	var notes trace.Notes
	kept := keep(NewMatcher([]Log{log}, &notes), labelled("a", "a"))
	if len(kept) > 0 || notes.Counts()[NoteUncertain] != 2 {
		t.Errorf("kept %q and noted %v", kept, notes.Lines())
	}
}

func FuzzTag(f *testing.F) {
	f.Add("example.org")
	f.Add("a~0123456789abcdef")
	f.Add(strings.Repeat("x", 104))
	f.Fuzz(func(t *testing.T, label string) {
		const limit = 120
		id := NewID(label, limit)
		if label == "" || id == "" {
			return
		}
		one := labelled(Tag(label, id))[0]
		size := len(one.Label)
		Untag(&one)
		if size > limit || one.Label != label || !strings.HasPrefix(one.ID, id) {
			t.Errorf("%q became %+v", label, one)
		}
	})
}

// FuzzParse holds that cutting a log where Parse says loses no entry.
func FuzzParse(f *testing.F) {
	f.Add(readFile(f, firstRelease))
	f.Add([]byte(`{"outcome":"ok"}` + "\n" + `{"ti`))
	f.Fuzz(func(t *testing.T, text []byte) {
		entries, size, err := Parse("log", text)
		if err != nil {
			return
		}
		again, sizeAgain, err := Parse("log", text[:size])
		if err != nil || sizeAgain != size || len(again) != len(entries) {
			t.Errorf("%d entries in %d bytes became %d in %d: %v", len(entries), size, len(again), sizeAgain, err)
		}
	})
}

func TestLongLabelThatEndsLikeAnID(t *testing.T) {
	label := strings.Repeat("x", 90) + "~0123456789abcdef"
	stored := labelled(label)
	Untag(&stored[0])
	log := Log{Entries: []Entry{{Label: label, Result: Result{Outcome: OK, Marked: label}}}}
	if kept := keep(NewMatcher([]Log{log}, nil), stored); !slices.Equal(kept, []string{label}) {
		t.Errorf("kept %q", kept)
	}
}

func TestLineWrittenByHand(t *testing.T) {
	entries, _, err := Parse("log", []byte(`{"outcome":"OK ","marked":"a"}`+"\n"+`{"outcome":"captcha","marked":"b"}`))
	if err != nil {
		t.Fatal(err)
	}
	if kept := keep(NewMatcher([]Log{{Entries: entries}}, nil), labelled("a", "b")); !slices.Equal(kept, []string{"a"}) {
		t.Errorf("kept %q", kept)
	}
}
