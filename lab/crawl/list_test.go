package crawl

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/torctl"
)

func readText(t *testing.T, text string, parse Parser) ([]Visit, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "list")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadList(path, parse)
}

func TestURLList(t *testing.T) {
	got, err := readText(t, "\ufeff# sites\r\n\r\n Example.ORG \r\nhttps://example.org/\nHTTP://example.org:8080/a?b=c # why\r"+
		"https://mu\u0308nchen.example/x\tCafe\u0301  one # why\n", URLs)
	expected := []Visit{
		{Label: "example.org", URL: "https://example.org/"},
		{Label: "example.org:8080/a?b=c", URL: "http://example.org:8080/a?b=c"},
		{Label: "Café one", URL: "https://m%C3%BCnchen.example/x"},
	}
	if err != nil || !slices.Equal(got, expected) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTrancoList(t *testing.T) {
	expected := []Visit{
		{Label: "example.com", URL: "https://example.com/"},
		{Label: "r3---sn_a.example", URL: "https://r3---sn_a.example/"},
	}
	for _, text := range []string{
		"1,example.com\r\n2,r3---sn_a.example\r\n",
		"\ufeffRank;Domain;\n1;example.com;\n2;r3---sn_a.example;\n",
		`"1","example.com"` + "\n" + `"2","r3---sn_a.example"`,
		"1\texample.com\n2, r3---sn_a.example",
	} {
		if got, err := readText(t, text, URLs); err != nil || !slices.Equal(got, expected) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestKeywordList(t *testing.T) {
	const text = "# words\r\ncafe\u0301  au\u00a0lait\r\ncafé au lait\r\nc# & c++\r\n\\#tag"
	oneShot, err := Keywords("search.test/?q={}&l=en", false)
	check(t, err)
	got, err := readText(t, text, oneShot)
	expected := []Visit{
		{Label: "café au lait", URL: "https://search.test/?q=caf%C3%A9%20au%20lait&l=en", MinBytes: 10_000},
		{Label: "c# & c++", URL: "https://search.test/?q=c%23%20%26%20c%2B%2B&l=en", MinBytes: 10_000},
		{Label: "#tag", URL: "https://search.test/?q=%23tag&l=en", MinBytes: 10_000},
	}
	if err != nil || !slices.Equal(got, expected) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadLists(t *testing.T) {
	for text, expected := range map[string]string{
		"# only\n":                           "nothing but comments",
		"1,example.org,2":                    "not a host name",
		"cheap flights":                      "option search",
		"file:///etc/passwd":                 "not an http",
		"https://me:pw@example.org":          "password",
		"example.org:99999":                  "no port",
		"a.test one\nb.test one":             "already stands for https://a.test/",
		"a.test/" + strings.Repeat("x", 120): "120 bytes",
		"a.test crawl.jsonl":                 "name of a directory",
		"caf\xe9.test":                       "UTF-8",
		"a\x00.\x00t\x00":                    "UTF-8",
	} {
		if _, err := readText(t, text, URLs); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got %v, expected %q", text, err, expected)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("https://example.org:8/a?b#c label # why")
	f.Add("[::1]/é")
	f.Add("1,example.com")
	f.Fuzz(func(t *testing.T, line string) {
		visit, err := readLine(strings.ToValidUTF8(line, "?"), URLs)
		if err != nil {
			return
		}
		if _, err := torctl.MarkerHost(visit.Label, token); err != nil || !strings.HasPrefix(visit.URL, "http") {
			t.Errorf("accepted %+v: %v", visit, err)
		}
	})
}

func TestBatchesAreShuffledAndEven(t *testing.T) {
	plan := Plan{Visits: make([]Visit, 10), Instances: 6, Batches: 3, Seed: 1}
	jobs := plan.order()
	seen := map[job]bool{}
	for i, j := range jobs {
		seen[j] = true
		if j.instance/2 != i/20 {
			t.Errorf("load %d is instance %d", i, j.instance)
		}
	}
	plan.Seed++
	if len(jobs) != 60 || len(seen) != 60 || slices.Equal(jobs, plan.order()) {
		t.Errorf("order: %v", jobs)
	}
}

func TestJournal(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, LogName)
	const whole = `{"label":"a","url":"https://a.test/","outcome":"ok"}` + "\n"
	check(t, os.WriteFile(path, []byte(whole+`{"label":"b`), 0o600))
	_, err := Run(t.Context(), dir, Config{}, Plan{Visits: []Visit{{Label: "a", URL: "https://b.test/"}}})
	left, _ := os.ReadFile(path)
	if string(left) != whole || err == nil || !strings.Contains(err.Error(), "stands for https://a.test/") {
		t.Errorf("left %q, and said %v", left, err)
	}
	log, err := openJournal(dir)
	check(t, err)
	defer log.Close()
	if _, err := openJournal(dir); err == nil || !strings.Contains(err.Error(), "another crawl") {
		t.Errorf("a second writer got %v", err)
	}
}
