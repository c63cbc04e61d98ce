package capture

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cellshift/cellshift/trace"
)

// describeDirectory writes files, and describes the traces and notes read from them, or the error.
func describeDirectory(t *testing.T, files map[string]string, opt Options) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "input")
	var paths []string
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o777))
		check(t, os.WriteFile(path, []byte(content), 0o666))
		if !strings.EqualFold(filepath.Ext(name), ".csv") {
			paths = append(paths, path)
		}
	}
	var notes trace.Notes
	open := func(path string) (io.ReadCloser, error) { return os.Open(path) }
	reader, err := OpenDirectory(dir, paths, open, opt, &notes, new(atomic.Int64))
	if err != nil {
		return err.Error()
	}
	traces, err := trace.ReadAll(reader)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, tr := range traces {
		lines = append(lines, fmt.Sprintf("%s=%s@%d", tr.ID, tr.Label, tr.Day))
	}
	return strings.Join(append(lines, notes.Lines()...), " ")
}

// labelStems labels the space-separated paths, and returns their labels, with "-" for none.
func labelStems(t *testing.T, stems, from string) (labels string, unlabeledCount int, err error) {
	t.Helper()
	var sources []source
	for stem := range strings.FieldsSeq(stems) {
		sources = append(sources, source{path: "/data/input/" + stem + ".pcap", id: stem + ".pcap"})
	}
	var labelSource LabelSource
	if from != "" {
		check(t, labelSource.Set(from))
	}
	unlabeledCount, err = labelByPaths(sources, labelSource)
	for _, s := range sources {
		if s.label == "" {
			s.label = "-"
		}
		labels += " " + s.label
	}
	return labels[1:], unlabeledCount, err
}

func TestLayoutsWithOneReading(t *testing.T) {
	for stems, expected := range map[string]string{
		"0 1":                               "input input",
		"a%2Fb/10 a%2Fb/2 %62ackground/0":   "a/b a/b background",
		"out/captures/a/0 out/captures/b/0": "a b",
		"monitored/a/0 monitored/b/0 unmonitored/0 background/c/0": "a b - -",
		"a/capture b/capture":                                    "a b",
		"site_1/capture site_2/capture":                          "site_1 site_2",
		"0-0 0-1 12-0 7":                                         "0 0 12 -",
		"set/0-0 set/1-0 set/7":                                  "0 1 -",
		"example.com-0 my-site.org-0 www.cap.org-1":              "example.com my-site.org www.cap.org",
		"apple_train1 apple_test2 pear_train1":                   "apple apple pear",
		"apple_train1 apple_train2 pear_train1 pear_train2":      "apple apple pear pear",
		"3_7 3_8 4_7":                                            "3 3 4",
		"apple_train_1 apple_test_1 pear_train_1":                "apple apple pear",
		"bullet_train_1 red_wine_1 kw01_3":                       "bullet_train red_wine kw01",
		"apple1 apple2 red_wine1":                                "apple apple red_wine",
		"a_20240501_120000 a_20240502_090000 b_2024-05-01T12:00": "a a b",
		"a/2024_05_01 a/2024_06_01 b/05_01_2024 b/2024_06_01":    "a a b b",
		"a/3f9c2 a/77ab1 b/e01d4":                                "a a b",
		"0_my_site_1/capture 1_b_0 unmonitored/0_c_3/capture":    "my_site b -",
		"may/0_a_0/capture may/0_b_0/capture june/0_a_0/capture": "a b a",
		"1_b_2/0 1_c_2/0":                                        "1_b_2 1_c_2",
		"pizza/01_run_1 pizza/02_try_1 sushi/01_run_1":           "pizza pizza sushi",
		"pizza/01_run_1 background/01_run_1":                     "pizza -",
		"pizza/train1 pizza/test1 sushi/train1":                  "pizza pizza sushi",
		"pizza/0_firefox_1 sushi/0_firefox_1":                    "pizza sushi",
		"class_0/0-1 class_0/0-2 class_1/1-1":                    "class_0 class_0 class_1",
		"crawl/0_a_0 crawl/0_a_1":                                "a a",
		"may/0_a_0 june/0_b_0":                                   "a b",
		"day1/0_a_0 day1/0_b_0 day2/0_a_0":                       "a b a",
		"a/0/0_a_0 a/1/0_a_1 b/0/0_b_0":                          "a a b",
	} {
		labels, unlabeledCount, err := labelStems(t, stems, "")
		if labels != expected || unlabeledCount != 0 || err != nil {
			t.Errorf("%s: got %q, %d unlabeled and %v; expected %q", stems, labels, unlabeledCount, err, expected)
		}
	}
}

func TestLayoutsWithSeveralReadingsAreRefused(t *testing.T) {
	for _, c := range []struct{ stems, from, expected string }{
		{"pizza/day1/3 pizza/day2/3 sushi/day1/3", "1", "pizza pizza sushi"},
		{"pizza/day1/3 sushi/day1/3", "1", "pizza sushi"},
		{"pizza/day1/3 pizza/day2/3", "1", "pizza pizza"},
		{"pizza/run1/capture pizza/run2/capture sushi/run1/capture", "1", "pizza pizza sushi"},
		{"set/may/pizza/3 set/may/sushi/3 set/june/pizza/3", "3", "pizza sushi pizza"},
		{"pizza/0_a_0 pizza/0_b_0 sushi/0_a_0", "name", "a b a"},
		{"may/0-1 may/1-1 june/0-2 june/7", "name", "0 1 0 -"},
		{"3-0/capture 3-1/capture 4-0/capture", "name", "3 3 4"},
	} {
		_, _, err := labelStems(t, c.stems, "")
		if err == nil || !strings.Contains(err.Error(), "option label-from") || !strings.Contains(err.Error(), "\n  "+c.from+": labels") {
			t.Errorf("%s: got %v; expected an error that offers %s", c.stems, err, c.from)
		}
		if labels, _, err := labelStems(t, c.stems, c.from); labels != c.expected || err != nil {
			t.Errorf("%s, from %s: got %q and %v; expected %q", c.stems, c.from, labels, err, c.expected)
		}
	}
	if _, _, err := labelStems(t, "a/0 b/0", "2"); err == nil || !strings.Contains(err.Error(), "selects no label") {
		t.Errorf("a level below all captures gave %v", err)
	}
}

func TestUnlabeledCapturesAreCounted(t *testing.T) {
	for stems, expected := range map[string]int{"first second": 2, "eth0 eth1": 2, "visit_1 visit_2": 2, "a/0 b/0 loose": 1} {
		if _, unlabeledCount, err := labelStems(t, stems, ""); unlabeledCount != expected || err != nil {
			t.Errorf("%s: got %d unlabeled and %v; expected %d", stems, unlabeledCount, err, expected)
		}
	}
}

func TestDirectories(t *testing.T) {
	page := string(ethernet.encode(t, newSimulator(client, guard).sendPage().packets))
	noHeaders := string(encoding{link: ethernet.link, snap: 40}.encode(t, newSimulator(client, guard).sendPage().packets))
	withCSV := func(csv string) map[string]string {
		return map[string]string{"a/x.pcap": page, "b/x.pcap": page, "labels.csv": csv}
	}
	for _, c := range []struct {
		files    map[string]string
		expected string
	}{
		{map[string]string{"a/10.pcap": page, "a/2": page}, "a/2=a@0 a/10.pcap=a@0"},
		{
			map[string]string{"a/0.pcap": page, "a/0.pcap.original": "", "a/0.pcapng": "", "a/0.pcap.gz": "", "a/1.pcap.original": page},
			"a/0.pcap=a@0 a/1.pcap.original=a@0 " + NoteCopies + ": 3",
		},
		{map[string]string{"a/x.pcap": page, "a/x.pcap1": page, "a/x.pcap.2": page}, "a/x.pcap=a@0 a/x.pcap.2=a@0 a/x.pcap1=a@0"},
		{map[string]string{"background/0.pcap": page, "loose.pcap": page}, "background/0.pcap=@0 loose.pcap=@0 " + NoteUnlabeled + ": 1"},
		{map[string]string{"a/0.pcap": page, "a/1.pcap": ""}, `a/0.pcap=a@0 empty capture "a/1.pcap" left out: 1`},
		{map[string]string{"a/1.pcap": ""}, "a/1.pcap: the capture is empty"},
		{map[string]string{"a/1.pcap": "some text"}, "a/1.pcap: can't be read as a capture"},
		{map[string]string{"a/0.pcap": page, "a/1.pcap": noHeaders}, `a/0.pcap=a@0 capture "a/1.pcap" left out (its `},
		{withCSV("file,label\na/x.pcap,\"red, wine\"\nb/x.pcap,\n"), "a/x.pcap=red, wine@0 b/x.pcap=@0"},
		{withCSV("\ufeff\r\nLabel;Day;File\r\n'=1;2;a\\x.pcap\r\n;;\r\n b ;3.0;./b/x.pcap\r\n"), "a/x.pcap==1@2 b/x.pcap=b@3"},
		{map[string]string{"a/x.pcap": page, "Labels.CSV": "file,label\nx.pcap,b\n"}, "a/x.pcap=b@0"},
		{map[string]string{"a/x.pcap": page, "a/labels.csv": "file,label\nx.pcap,b\n"}, "labels only its own directory"},
		{withCSV("file,label\nx.pcap,a\n"), "x.pcap could be"},
		{withCSV("file,label\na/x.pcap,a\n"), "doesn't list b/x.pcap"},
		{withCSV("file,label\na/x.pcap,a\na/x.pcap,b\n"), "line 3 lists a/x.pcap again"},
		{withCSV("file,label\na/x.pcap,red, wine\n"), "line 2 has 3 fields"},
		{withCSV("a/x.pcap,a\n"), "must name the columns"},
	} {
		if got := describeDirectory(t, c.files, Options{}); !strings.Contains(got, c.expected) {
			t.Errorf("got %s; expected %s", got, c.expected)
		}
	}
}
