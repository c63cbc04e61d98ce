package main

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/cellshift/cellshift/internal/output"
)

//go:embed page.md
var pageText string

// A page is what page.md shows.
type page struct {
	scale
	Missing, Outdated []string // parts
	Commands, Times   []string
	Findings          table
	Controlled        bool // some finding has controls

	outcomes map[string]outcome
}

// pictures names the file of each part that has one.
var pictures = map[string]string{
	"figure4":          "results-factors.png",
	"figure5":          "results-natural.png",
	"keyword-defenses": "results-defenses.png",
}

// writePage reads nothing but the parts' outcomes.
func (p project) writePage() error {
	pg := &page{scale: p.scale, outcomes: map[string]outcome{}}
	for _, part := range parts {
		var o outcome
		err := load(p.outcomePath(part), &o)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			log.Printf("part %s is missing", part.name)
			pg.Missing = append(pg.Missing, part.name)
		case err != nil:
			return err
		case o.Scale != p.Name:
			return fmt.Errorf("part %s was run at the %s scale, and not at the %s one", part.name, o.Scale, p.Name)
		default:
			pg.outcomes[part.name] = o
		}
	}
	if len(pg.outcomes) == 0 {
		return fmt.Errorf("no part has been finished in %s", p.data)
	}
	pg.gather()

	var text bytes.Buffer
	functions := template.FuncMap{"join": strings.Join}
	if err := template.Must(template.New("page").Funcs(functions).Parse(pageText)).Execute(&text, pg); err != nil {
		return err
	}
	if err := os.MkdirAll(p.docs, 0o777); err != nil {
		return err
	}
	for name, o := range pg.outcomes {
		if len(o.Figures) == 0 {
			continue
		}
		if err := draw(filepath.Join(p.docs, pictures[name]), o.Figures); err != nil {
			return err
		}
	}
	return output.Overwrite(filepath.Join(p.docs, "results.md"), text.Bytes())
}

// gather fills in what comes from all parts.
func (pg *page) gather() {
	var findings []finding
	others := slices.Collect(maps.Values(pg.outcomes))
	for _, part := range parts {
		o, finished := pg.outcomes[part.name]
		if !finished {
			continue
		}
		if slices.ContainsFunc(others, func(other outcome) bool { return other.outdates(o) }) {
			log.Printf("part %s is out of date", part.name)
			pg.Outdated = append(pg.Outdated, part.name)
		}
		findings = append(findings, o.Findings...)
		pg.Commands = append(pg.Commands, o.Commands...)
		pg.Times = append(pg.Times, fmt.Sprintf("`%s` %s", part.name, o.Took))
	}

	pg.Controlled = slices.ContainsFunc(findings, func(f finding) bool { return len(f.Controls) > 0 })
	columns := 2
	if pg.Controlled {
		columns++
	}
	pg.Findings.add([]any{"The paper finds", "Here", "Controls"}[:columns]...)
	for _, f := range findings {
		pg.Findings.add([]any{f.Claim, f.Verdict, strings.Join(f.Controls, ". ")}[:columns]...)
	}
}

// Show returns a part's text, then its picture, which has that description.
func (pg *page) Show(part string, description ...string) string {
	o, finished := pg.outcomes[part]
	if !finished {
		return fmt.Sprintf("*The part `%s` has not been run.*", part)
	}
	if len(o.Figures) == 0 {
		return o.Text
	}
	return strings.TrimSpace(fmt.Sprintf("%s\n\n![%s](%s)", o.Text, strings.Join(description, " "), pictures[part]))
}
