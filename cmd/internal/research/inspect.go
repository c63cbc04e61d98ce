package research

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	gonum "gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/dataset"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/plot"
	"github.com/cellshift/cellshift/internal/provenance"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect IN...",
		Short: "Check a set of traces, and print its counts, lengths, RTTs and labels",
		Long: `Read every trace, and print counts, lengths, round-trip times, labels, relays,
models and repeated ids. Several inputs, or a data set's parts, are counted
together and each by itself.
Damage is reported with its file and its offset or line, and exits with status 1.
For any output of cellshift, such as features or a plot, print how it was made.

--plot draws the start of one trace as it was read and as shifted, then the
set's lengths and RTTs. With --trace it draws that trace alone.`,
		Example: `  cellshift inspect demo/exit
  cellshift inspect traces.jsonl --json
  cellshift inspect demo/exit --plot demo.png --truth demo/truth`,
		Args: cobra.MinimumNArgs(1),
	}
	p := &inspectFlags{reading: readFlags(cmd), cmd: cmd, target: targetFlags(cmd)}
	show := cli.ReportFlag(cmd)
	cmd.Flags().StringVar(&p.path, "plot", "", "draw a picture in `FILE`, which ends in "+plot.Endings)
	cmd.Flags().StringVar(&p.id, "trace", "", "draw only the trace with this `ID`")
	cmd.Flags().StringVar(&p.truth, "truth", "", "also draw the trace with the same id in `SET`")
	cli.ForceFlag(cmd)
	cli.DeclareArgs(cmd, cli.Traces)
	cli.DeclareFlags(cmd, cli.Output, "plot")
	cli.DeclareFlags(cmd, cli.Traces, "truth")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := p.check(); err != nil {
			return err
		}
		return p.run(args, show)
	}
	return cmd
}

func (p *inspectFlags) run(names []string, show func(report) error) error {
	result, err := p.inspect(names)
	if err != nil {
		return err
	}
	summary, holdsTraces := result.(*pipeline.Summary)
	if !holdsTraces && p.path != "" {
		return fmt.Errorf("only traces can be drawn, and %s holds none itself", names[0])
	}
	history, err := checkProvenance(p.cmd, names)
	if err == nil && p.path != "" {
		err = p.draw(summary)
	}
	if err == nil {
		err = show(reportWithHistory{result, history})
	}
	switch {
	case err != nil || !holdsTraces:
	case summary.RepeatedIDs > 0:
		cli.Summarize(p.cmd, p.Notes, "read %s and found %s",
			cli.Plural(summary.Traces, "trace"), cli.Plural(summary.RepeatedIDs, "repeated id"))
	default:
		cli.Summarize(p.cmd, p.Notes, "read %s and found no damage", cli.Plural(summary.Traces, "trace"))
	}
	return err
}

func (p *inspectFlags) inspect(names []string) (report, error) {
	if len(names) == 1 {
		if other, err := p.inspectOther(names[0]); other != nil || err != nil {
			return other, err
		}
	}
	p.MayKeepNone = true // to count none is an answer too
	inspector := pipeline.NewInspector(p.id)
	var parts []pipeline.PartSummary
	showsParts := len(names) > 1
	for _, name := range names {
		paths, isDataset, err := listParts(name)
		if err != nil {
			return nil, err
		}
		showsParts = showsParts || isDataset
		for _, path := range paths {
			if isDataset {
				inspector.ForgetIDs()
			}
			err := p.read(p.cmd, path, func(in *pipeline.Input) error {
				part, err := inspector.Add(p.cmd.Context(), in)
				part.File = provenance.Redact(path)
				parts = append(parts, part)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	summary := inspector.Summarize()
	if showsParts {
		summary.Parts = parts
	}
	return summary, nil
}

// listParts returns the parts of the data set called name, or else name itself.
func listParts(name string) (paths []string, isDataset bool, err error) {
	record, err := dataset.ReadRecord(filepath.Join(name, dataset.RecordName))
	if err != nil && output.Kind(provenance.KindOf(name)) == output.Dataset {
		return nil, false, err
	} else if err != nil {
		return []string{name}, false, nil
	}
	for _, part := range record.Parts {
		paths = append(paths, filepath.Join(name, part.File))
	}
	return paths, true, nil
}

// inspectFlags holds the flags of inspect.
type inspectFlags struct {
	*reading
	cmd             *cobra.Command
	target          func() pipeline.Target
	path, id, truth string
}

func (p *inspectFlags) check() error {
	if p.path != "" {
		if p.Filter.FromBegin {
			return cli.Usagef("a plot starts at the first BEGIN already, so it takes no --%s", fromBeginFlag)
		}
		return plot.Check(p.path, p.Job)
	}
	for _, name := range []string{"trace", "truth", "model", "position"} {
		if p.cmd.Flags().Changed(name) {
			return cli.Usagef("--%s applies to a picture; add --plot FILE", name)
		}
	}
	return nil
}

func (p *inspectFlags) draw(s *pipeline.Summary) error {
	if s.Sample == nil && p.id != "" {
		return fmt.Errorf("no trace has the id %q", p.id)
	} else if s.Sample == nil {
		return fmt.Errorf("there are no traces to draw in %s", p.path)
	}
	plots, err := p.circuit(s.Sample)
	if err != nil {
		return err
	}
	if p.id == "" {
		plots = append(plots, plot.Histogram("Lengths of "+cli.Plural(s.Traces, "trace"), "cells", s.Lengths.Counts))
		if s.RTTs.Counts != nil {
			plots = append(plots, plot.Histogram("Each trace's smallest RTT", "milliseconds", s.RTTs.Counts))
		}
	}
	return plot.Save(p.path, p.Job, plot.Page, vg.Length(len(plots))*1.7*vg.Inch, plots...)
}

func (p *inspectFlags) circuit(t *trace.Trace) ([]*gonum.Plot, error) {
	named := func(t *trace.Trace, how string) plot.Lane {
		if t.Position != trace.Unknown {
			how = t.Position.String() + ", " + how
		}
		return plot.Lane{Name: how, Cells: t.Cells, Untimed: t.Untimed}
	}
	lanes := []plot.Lane{named(t, "as read")}
	moved, err := pipeline.MoveOne(t, p.target())
	if err != nil {
		return nil, err
	} else if moved != nil {
		lanes = []plot.Lane{{Name: "exit, recorded", Cells: t.Cells}, named(moved, "shifted")}
	}
	if p.truth != "" {
		var truth *trace.Trace
		err := p.another().read(p.cmd, p.truth, func(in *pipeline.Input) (err error) {
			truth, err = pipeline.Find(p.cmd.Context(), in, t.ID)
			return err
		})
		if err != nil {
			return nil, err
		} else if truth == nil {
			return nil, fmt.Errorf("%s has no trace with the id %q; choose another with --trace", p.truth, t.ID)
		}
		if err := t.CheckPair(truth); err != nil {
			return nil, err
		}
		lanes = append(lanes, named(truth, "true"))
	}
	title := "Trace " + plot.Text(t.ID)
	if t.Label != "" {
		title += ", label " + plot.Text(t.Label)
	}
	return plot.Circuit(title, lanes), nil
}
