package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cellshift/cellshift/internal/provenance"
	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/trace"
)

// A Report is a command's result, which can also be marshalled as a JSON object.
type Report interface {
	WriteText(io.Writer) error
}

// ReportFlag adds --json, and returns the function that prints a report to
// standard output in the form that the user chose.
func ReportFlag(cmd *cobra.Command) func(Report) error {
	asJSON := cmd.Flags().Bool("json", false, "print the report as JSON")
	DeclareFlags(cmd, Unrecorded, "json")
	return func(r Report) error {
		if !*asJSON {
			return r.WriteText(os.Stdout)
		}
		return writeJSON(os.Stdout, r, JobOf(cmd).Provenance())
	}
}

// writeJSON prints a report's provenance, then its own keys in their order.
func writeJSON(w io.Writer, r Report, made provenance.Record) error {
	own, err := json.Marshal(r)
	if err != nil {
		return err
	}
	more, err := json.Marshal(map[string]any{"provenance": made})
	if err != nil {
		return err
	}
	object := more
	if string(own) != "{}" {
		object = slices.Concat(more[:len(more)-1], []byte(","), own[1:])
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(json.RawMessage(object))
}

// Summarize prints a command's one-line summary, with all that was noted.
func Summarize(cmd *cobra.Command, notes *trace.Notes, format string, args ...any) {
	parts := append([]string{fmt.Sprintf(format, args...)}, notes.Lines()...)
	if logLevel > slog.LevelWarn || logLevel > slog.LevelInfo && len(parts) == 1 {
		return
	}
	name := strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" ")
	fmt.Fprintf(os.Stderr, "%s: %s\n", name, text.Printable(strings.Join(parts, "; ")))
}

// LogMessage prints a message while a command runs. On a terminal it takes the place of the bar, which is drawn again below.
func LogMessage(cmd *cobra.Command, message string) {
	if logLevel > slog.LevelWarn {
		return
	}
	erase := ""
	if term.IsTerminal(int(os.Stderr.Fd())) {
		erase = "\r\x1b[K"
	}
	fmt.Fprintf(os.Stderr, "%s%s: %s\n", erase, cmd.Name(), text.Printable(message))
}

// Plural formats a count with its noun.
func Plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// ShowProgress draws a bar on a terminal until stop is called. It polls
// progress from another goroutine; a total of 0 is unknown. A short job shows none.
func ShowProgress(what string, progress func() (done, total int64)) (stop func()) {
	if logLevel > slog.LevelInfo || !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	stopped := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		const steps = 1000
		bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(what))
		ticker := time.NewTicker(250 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				_ = bar.Clear()
				return
			case <-ticker.C:
				if done, total := progress(); total > 0 {
					_ = bar.Set64(min(done*steps/total, steps-1))
				}
			}
		}
	})
	return func() {
		close(stopped)
		drawing.Wait()
	}
}
