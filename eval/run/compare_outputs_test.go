package run

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"html"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/internal/sheet"
	"github.com/cellshift/cellshift/pipeline"
)

var markup = []string{
	`</td><script>document.title="run"</script><img src=x>`,
	`=cmd|' /C calc'!A0,";@x`,
	`[\input{/etc/passwd}$&#_^~%}--*`,
	"{{.}} &amp; ]]><?x \u202e\n\x1b é日本" + strings.Repeat("W", 150),
}

// withMarkup compares in an open or a closed world, with markup in every name. It returns the output.
func withMarkup(t *testing.T, open bool) string {
	c := comparison(t, "none,front:n=10,20,30,40", "kfp:trees=5,6,7,8,9")
	for i, name := range markup {
		c.Defenses[i+1].Name, c.Defenses[i+1].Sweep, c.Attacks[i].Name = name, markup[i/2], name
	}
	labels := markup
	if open {
		labels = append([]string{""}, markup...)
	}
	train := stored(t, visits(1, 3, labels...))
	job := CompareConfig{Comparison: *c, Train: []pipeline.Source{train}, OutputDir: filepath.Join(t.TempDir(), "out")}
	if open {
		named := filepath.Join(t.TempDir(), `<b>&$\x.cells.zst`)
		if err := os.Rename(stored(t, visits(2, 3, labels...)).Name, named); err != nil {
			t.Fatal(err)
		}
		job.Train = append(job.Train, pipeline.Source{Name: named})
		job.Test = []pipeline.Source{stored(t, visits(3, 3, labels...))}
	}
	must(Compare(t.Context(), job))(t)
	return job.OutputDir
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is missing; `make test` installs it")
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]bool{"closed": false, "open": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := withMarkup(t, open)
			t.Run("sheet", func(t *testing.T) { checkSheet(t, out) })
			t.Run("plots", func(t *testing.T) { checkPlots(t, out) })
			t.Run("LaTeX", func(t *testing.T) { checkLaTeX(t, out) })
			t.Run("page", func(t *testing.T) { checkPage(t, out, open) })
		})
	}
}

func checkSheet(t *testing.T, out string) {
	pairs := map[[2]string]bool{}
	for _, row := range readCSV(t, out, compare.CSVName) {
		pairs[[2]string{sheet.Untext(row["defense"]), sheet.Untext(row["classifier"])}] = true
		for column, field := range row {
			if strings.HasPrefix(field, "=") || field == "NaN" {
				t.Errorf("%s holds %s", column, field)
			}
		}
	}
	for _, name := range markup {
		if !pairs[[2]string{name, name}] {
			t.Errorf("no row is of %q", name)
		}
	}
}

func checkPlots(t *testing.T, out string) {
	plots := must(filepath.Glob(out + "/*.svg"))(t)
	if len(plots) < 3 {
		t.Fatalf("the plots are %v", plots)
	}
	for _, path := range plots {
		svg := string(must(os.ReadFile(path))(t))
		decoder := xml.NewDecoder(strings.NewReader(svg))
		var err error
		for err == nil {
			_, err = decoder.Token()
		}
		if !errors.Is(err, io.EOF) || strings.Contains(svg, "<script") || !strings.Contains(svg, "&lt;/td&gt;") {
			t.Errorf("%s doesn't hold the markup as text: %v", path, err)
		}
		if pdf := must(os.ReadFile(strings.TrimSuffix(path, "svg") + "pdf"))(t); string(pdf[:4]) != "%PDF" {
			t.Errorf("%s has no PDF", path)
		}
	}
}

func checkLaTeX(t *testing.T, out string) {
	need(t, "pdflatex")
	const paper = `\documentclass{article}\usepackage{booktabs}\begin{document}` +
		`\begin{table}\input{table}\caption{A}\end{table}\typeout{after the table}\end{document}`
	if err := os.WriteFile(filepath.Join(out, "paper.tex"), []byte(paper), 0o666); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{compare.TableName: "Output written on table.pdf", "paper.tex": "after the table"} {
		cmd := exec.CommandContext(t.Context(), "pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", file)
		cmd.Dir = out
		log, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(log), want) || strings.Contains(string(log), "(/etc/passwd") {
			t.Errorf("%s: %v\n%s", file, err, log)
		}
	}
}

// frames shows the page wide and narrow, and measures it once it has loaded.
const frames = `<iframe src="report.html" width="1280"></iframe><iframe src="report.html" width="360"></iframe><output></output>
<script>
onload = () => document.querySelector("output").textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
	const page = frame.contentDocument, root = page.documentElement
	return {
		text: page.body.innerText, title: page.title, overflow: root.scrollWidth - root.clientWidth,
		foreign: page.querySelectorAll("script, [href], [src]:not([src^='data:image/svg'])").length,
		drawn: [...page.images].filter(image => image.naturalWidth > 0).length,
		bars: [...page.querySelectorAll(".bar u")].filter(bar => bar.offsetWidth > 0).length,
	}
}))
</script>`

type pageView struct {
	Text, Title                    string
	Overflow, Foreign, Drawn, Bars int
}

// viewPage runs Chromium with no network at all.
func viewPage(t *testing.T, out string) (views []pageView) {
	need(t, "chromium-headless-shell")
	path := filepath.Join(out, "frames.html")
	if err := os.WriteFile(path, []byte(frames), 0o666); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "chromium-headless-shell", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--allow-file-access-from-files", "--user-data-dir="+t.TempDir(), "--dump-dom", "file://"+path)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	dom := must(cmd.Output())(t)
	found := regexp.MustCompile(`(?s)<output>(.+?)</output>`).FindSubmatch(dom)
	if found == nil || json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &views) != nil || len(views) != 2 {
		t.Fatalf("the page was not measured:\n%s", dom)
	}
	return views
}

func checkPage(t *testing.T, out string, open bool) {
	lead := "Accuracy"
	if open {
		lead = "r-precision at r=20"
	}
	plots := len(must(filepath.Glob(out + "/*.svg"))(t))
	for _, view := range viewPage(t, out) {
		text := view.Text
		view.Text = ""
		if view.Title == "run" || view.Overflow > 0 || view.Foreign > 0 || view.Drawn != plots || view.Bars < 5 {
			t.Errorf("the page with %d plots is %+v", plots, view)
		}
		for _, want := range append(markup[:3:3], lead, "unlimited", "only on classical attacks", `]]><?x \u202e\n\x1b é日本`) {
			if !strings.Contains(text, want) {
				t.Errorf("the page doesn't show %s", want)
			}
		}
	}
}
