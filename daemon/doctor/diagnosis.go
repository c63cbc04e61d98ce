package doctor

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cellshift/cellshift/internal/setup"
)

// The results of a Check.
const (
	Passed  = "ok"
	Warned  = "warn"
	Failed  = "fail"
	Skipped = "skip" // an earlier failure keeps it from being tried
)

// A Diagnosis is the report of `cellshift doctor`.
type Diagnosis struct {
	Failures int     `json:"failures"`
	Warnings int     `json:"warnings"`
	Checks   []Check `json:"checks"`
}

// A Check is one finding. A warning or failure always has a Fix.
type Check struct {
	Name   string `json:"name"`
	Result string `json:"result"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func (d *Diagnosis) pass(name, format string, args ...any) {
	d.Checks = append(d.Checks, Check{Name: name, Result: Passed, Detail: fmt.Sprintf(format, args...)})
}

func (d *Diagnosis) skip(names ...string) {
	for _, name := range names {
		d.Checks = append(d.Checks, Check{Name: name, Result: Skipped, Detail: "needs the failure above fixed first"})
	}
}

func (d *Diagnosis) warn(name, problem, fix string) {
	d.Warnings++
	d.Checks = append(d.Checks, Check{name, Warned, problem, fix})
}

func (d *Diagnosis) fail(name, problem, fix string) {
	d.Failures++
	d.Checks = append(d.Checks, Check{name, Failed, problem, fix})
}

// failWith uses the fix that err carries, if it has one.
func (d *Diagnosis) failWith(name string, err error, fix string) {
	problem := err.Error()
	if e, ok := errors.AsType[*setup.Error](err); ok {
		problem, fix = strings.TrimSuffix(problem, "; "+e.Fix), e.Fix
	}
	d.fail(name, problem, fix)
}

// WriteText prints a line for each check, and one for its fix.
func (d *Diagnosis) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, check := range d.Checks {
		result := check.Result
		if result == Failed || result == Warned {
			result = strings.ToUpper(result)
		}
		fmt.Fprintf(&text, "%-4s  %-9s  %s\n", result, check.Name, check.Detail)
		if check.Fix != "" {
			fmt.Fprintf(&text, "%16s %s\n", "fix:", check.Fix)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
