package jsonl_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/cellshift/cellshift/internal/format/jsonl"
	"github.com/cellshift/cellshift/internal/tracetest"
	"github.com/cellshift/cellshift/trace"
)

func TestContract(t *testing.T) {
	tracetest.Format{Create: tracetest.InMemory(jsonl.NewWriter, jsonl.NewReader)}.Suite(t)
}

func read(text string) ([]trace.Trace, error) {
	return trace.ReadAll(jsonl.NewReader(strings.NewReader(text), "x.jsonl"))
}

const clean = `{"id":"a","label":"7","cells":[[0,1,10,0],[0.000001,-1,3,2],[0.3,-1,3,2],[0.3,-1,3,2],[12.5,-1,3,22]]}` + "\n"

func TestAsPeopleWriteIt(t *testing.T) {
	want := []trace.Trace{{ID: "a", Label: "7", Cells: []trace.Cell{
		{Dir: 1, Cmd: 10}, {Time: 1, Dir: -1, Cmd: 3, Relay: 2}, {Time: 300_000, Dir: -1, Cmd: 3, Relay: 2},
		{Time: 300_000, Dir: -1, Cmd: 3, Relay: 2}, {Time: 12_500_000, Dir: -1, Cmd: 3, Relay: 22},
	}}}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, text := range map[string]string{
		"clean":              clean,
		"no last line end":   strings.TrimSpace(clean),
		"Windows":            "\ufeff" + with("\n", "\r\n"),
		"UTF-16":             utf16,
		"blank lines":        "\n \t\n" + clean + "\r\n\n",
		"Python's json":      with(",", ", ", ":", ": ", "0.000001", "1e-06"),
		"spaces everywhere":  with(",", " , ", ":", " :\t", "[", "[ ", "]", " ]"),
		"floats throughout":  with("-1,3,2]", "-1.0,3.0,2.0]"),
		"float error":        with("[[0,", "[[-0.0,", "],[0.3,-1,3,2],[0.3,", "],[0.29999999999999993,-1,3,2],[0.30000000000000004,"),
		"a data frame":       with(`"id"`, `"day":0.0,"port":null,"id"`),
		"a number for label": with(`"7"`, "7"),
		"upper-case keys":    with("id", "ID", "label", "Label", "cells", "CELLS"),
		"other keys":         with(`{"id":"a",`, `{"note":"\"cells\":[","more":{"cells":[[1]]},`, "]]}", `]],"id":"a","z":[[1],[2]]}`),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read(text)
			if err != nil {
				t.Fatal(err)
			}
			tracetest.Equal(t, got, want)
		})
	}
}

func TestCellsWithoutCommands(t *testing.T) {
	got, err := read(`{"id":"a","cells":[[0,1],[0.25,-1],[0.5,-1],[0.75,-1],[1, -1, 3, 2],[1.5,-1]]}`)
	if err != nil {
		t.Fatal(err)
	}
	tracetest.Equal(t, got, []trace.Trace{{ID: "a", Cells: []trace.Cell{
		{Dir: 1}, {Time: 250_000, Dir: -1}, {Time: 500_000, Dir: -1}, {Time: 750_000, Dir: -1},
		{Time: 1_000_000, Dir: -1, Cmd: 3, Relay: 2}, {Time: 1_500_000, Dir: -1},
	}}})
}

// Runs of cells that are spelled alike take a path of their own.
func TestTimesInEverySpelling(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		want, text, now := trace.Trace{ID: "a"}, []string{}, rng.Int64N(1<<rng.IntN(45)+1)
		for range 100 {
			now += rng.Int64N(1 << rng.IntN(20))
			c, form := trace.Cell{Time: now, Dir: -1, Cmd: 3, Relay: uint8(rng.IntN(12) / 5)}, "%.6f"
			if rng.IntN(8) == 0 {
				form = []string{"%v", "%.7f", "%.15e", " %.6f", "%.6fe0"}[rng.IntN(5)]
			}
			want.Cells, text = append(want.Cells, c), append(text, fmt.Sprintf("["+form+",-1,3,%d]", float64(now)/1e6, c.Relay))
		}
		got, err := read(`{"id":"a","cells":[` + strings.Join(text, ",") + "]}")
		if err != nil {
			t.Fatal(err)
		}
		tracetest.Equal(t, got, []trace.Trace{want})
	}
}

func TestBadLines(t *testing.T) {
	for line, message := range map[string]string{
		`[1,2]`:                                      "expected a JSON object",
		`{"id":"a"}`:                                 `no "cells" list`,
		`{"id":"a","cells":[[0,1,3,2],[1,1`:          "cell 2 is cut short",
		`{"id":"a","cells":[[0,1,3,2]]`:              "not one whole JSON object",
		`{"cells":[]}{"cells":[]}`:                   "not one whole JSON object",
		`{"cells":[],"cells":[[0,1,3,2]]}`:           `more than one "cells"`,
		`{"cells":[[0,1,1]]}`:                        "not of the form [seconds,direction,cell_cmd,relay_cmd]",
		`{"cells":[[0,1,3,2],]}`:                     "cell 2 is cut short",
		`{"cells":[[NaN,1,3,2]]}`:                    "cell 1",
		`{"cells":[[1e300,1,3,2]]}`:                  "cell 1",
		`{"cells":[[0,1.5,3,2]]}`:                    "cell 1",
		`{"cells":[[0,0,3,2]]}`:                      "the direction is 0",
		`{"cells":[[0,257,3,2]]}`:                    "the direction is 257",
		`{"cells":[[0,1,3,256]]}`:                    "outside 0 to 255",
		`{"cells":[[-1,1,3,2]]}`:                     "time outside",
		`{"cells":[[2,1,3,2],[1,1,3,2]]}`:            "cell 2 is earlier",
		`{"port":70000,"cells":[]}`:                  `"port" is at most`,
		`{"day":1.5,"cells":[]}`:                     `key "day"`,
		`{"position":"moon","cells":[]}`:             `unknown position "moon"`,
		`{"stream_sendmes":[1],"cells":[[0,1,3,5]]}`: "index 1",
		"{\"label\":\"caf\xe9\",\"cells\":[]}":       "not UTF-8",
		`{"label":"` + strings.Repeat("x", trace.MaxText+1) + `","cells":[]}`:       "limit of 1024 bytes",
		`{"cells":[` + strings.Repeat("[0,1,3,2],", trace.MaxCells) + `[0,1,3,2]]}`: "limit of 1000000 cells",
	} {
		_, err := read(clean + "\n" + line + "\n" + clean)
		if err == nil || !strings.HasPrefix(err.Error(), "x.jsonl: line 3: ") || !strings.Contains(err.Error(), message) {
			t.Errorf("%.60s: got %v, want line 3 and %q", line, err, message)
		}
	}
}

func TestLineNumbersAcrossPieces(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		line := strings.Replace(clean, "\n", end, 1)
		if _, err := read(strings.Repeat(line, 12_000) + "{"); err == nil || !strings.Contains(err.Error(), "line 12001:") {
			t.Errorf("lines that end in %q: got %v, want line 12001", end, err)
		}
	}
}

func TestCutDecompressorIsAnError(t *testing.T) {
	cut := io.MultiReader(strings.NewReader(clean), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := trace.ReadAll(jsonl.NewReader(cut, "x")); err == nil || !strings.Contains(err.Error(), "after line 1") {
		t.Errorf("got %v, want an error after line 1", err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessLine(t *testing.T) {
	if _, err := trace.ReadAll(jsonl.NewReader(endless{}, "x")); err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("got %v, want the limit", err)
	}
}

func TestLegacyIncrementNeedsStreamSendmes(t *testing.T) {
	got, err := read(`{"id":1,"sendme_inc":100,"cells":[]}` + "\n" + `{"id":2,"sendme_inc":100,"stream_sendmes":[],"cells":[]}`)
	if err != nil {
		t.Fatal(err)
	}
	tracetest.Equal(t, got, []trace.Trace{{ID: "1"}, {ID: "2", SendmeInc: 100}})
}

// FuzzAdd holds the parser to encoding/json's reading of the same cells.
func FuzzAdd(f *testing.F) {
	f.Add([]byte(clean))
	f.Add([]byte(`{"x":{"cells":[]}, "cells": [[1e-06, 1.0, 3, 2], [2.5, 1.0, 3, 2]], "stream_sendmes":[0]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var b trace.Batch
		if line = bytes.TrimSpace(line); len(line) == 0 || jsonl.Add(&b, line) != nil {
			return
		}
		got := b.Traces[0]
		if err := got.Check(); err != nil {
			t.Fatal(err)
		}
		var want struct{ Cells [][4]float64 }
		if json.Unmarshal(line, &want) != nil || len(want.Cells) != len(got.Cells) {
			return // such as 01 for a number, or a second "cells" that is null
		}
		for i, c := range got.Cells {
			w := want.Cells[i]
			if math.Abs(w[0]*1e6-float64(c.Time)) > 1.5 || math.Round(w[1]) != float64(c.Dir) || math.Round(w[2]) != float64(c.Cmd) ||
				math.Round(w[3]) != float64(c.Relay) {
				t.Fatalf("cell %d is %+v, want %v", i, c, w)
			}
		}
	})
}
