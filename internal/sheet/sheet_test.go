package sheet

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzTextSurvives(f *testing.F) {
	for _, s := range []string{"plain", "", "=1+1", "-2", "@a", "\t=1", "'", "'a'", " a ", "a '", " ", "a,b;\"c\"\nd"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if !utf8.ValidString(s) || strings.Contains(s, "\r\n") { // encoding/csv reads any line end as \n
			t.Skip()
		}
		rows, err := NewReader(strings.NewReader("a,b\nx," + string(AppendText(nil, s)) + "\n"))
		if err != nil {
			t.Fatal(err)
		}
		row, _, err := rows.Read()
		if err != nil || Untext(row[1]) != s || strings.IndexAny(row[1], "=+-@\t\r") == 0 {
			t.Errorf("%q came back as %q, %v", s, row, err)
		}
	})
}
