package research

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/eval/run"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/plot"
	"github.com/cellshift/cellshift/internal/provenance"
	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/pipeline"
)

// A reportWithHistory is a report followed by how its inputs were made. In JSON that is in the report's provenance.
type reportWithHistory struct {
	report
	history string
}

func (r reportWithHistory) MarshalJSON() ([]byte, error) { return json.Marshal(r.report) }

func (r reportWithHistory) WriteText(w io.Writer) error {
	if err := r.report.WriteText(w); err != nil {
		return err
	}
	_, err := io.WriteString(w, r.history)
	return err
}

// checkProvenance compares each input that is an output of cellshift with its checksums, and returns their histories as text.
func checkProvenance(cmd *cobra.Command, names []string) (history string, err error) {
	inputs := cli.JobOf(cmd).Made.Inputs // the arguments come first
	for i, name := range names[:min(len(names), len(inputs))] {
		if inputs[i].Made == nil {
			continue
		}
		history += "made by    " + strings.Join(inputs[i].Made.Lines(), "\n           ") + "\n"
		change := provenance.FindChange(name, tracedir.IdentityName)
		if change == nil {
			continue
		}
		if !errors.Is(change, provenance.ErrUnknown) && !mayBeEdited(name) {
			return "", change
		}
		inputs[i].Changed = true
		history += "changed    since then: " + text.Printable(change.Error()) + "\n"
	}
	return history, nil
}

// mayBeEdited reports whether a change to an output is no damage: it is one file, a study's keys, or a Wang or Maybenot directory.
func mayBeEdited(name string) bool {
	switch output.Kind(provenance.KindOf(name)) {
	case "", output.Study:
		return true
	case output.Traces:
		d, err := pipeline.DetectFormat(name, pipeline.ReadOptions{})
		return err == nil && d.Format != "shards"
	}
	return false
}

// A featureSummary describes a file of features.
type featureSummary struct {
	Instances int            `json:"instances"`
	Features  int            `json:"features"`
	Labels    map[string]int `json:"labels"`
}

func (s *featureSummary) WriteText(w io.Writer) error {
	_, err := fmt.Fprintf(w, "instances  %d\nfeatures   %d\nlabels     %d\n", s.Instances, s.Features, len(s.Labels))
	return err
}

// noSummary is the report on an output that holds neither traces nor features.
type noSummary struct{}

func (noSummary) WriteText(io.Writer) error { return nil }

// inspectOther reports on a file of features, or on any other output that holds no traces: a
// plot, predictions, or the directory of a lab run. It returns nil for what should be read as traces.
func (p *inspectFlags) inspectOther(name string) (report, error) {
	if name == pipeline.Stdio || p.Format != "" {
		return nil, nil
	}
	made := provenance.Find(name)
	switch {
	case made != nil && holdsNoTraces(name, made):
		return noSummary{}, nil
	case !p.source(p.cmd, name).HoldsFeatures():
		return nil, nil
	}
	table, err := run.ReadFeatures(p.cmd.Context(), p.source(p.cmd, name))
	if err != nil {
		return nil, err
	}
	s := &featureSummary{Instances: table.Len(), Features: table.Cols, Labels: map[string]int{}}
	for _, instance := range table.Instances {
		s.Labels[instance.Label]++
	}
	return s, nil
}

func holdsNoTraces(name string, made *provenance.Record) bool {
	switch output.Kind(provenance.KindOf(name)) {
	case output.Traces, output.Recording, output.Dataset:
		return false
	case "":
		command := strings.Join(made.Command, " ")
		return plot.IsName(name) || strings.HasPrefix(command, "cellshift eval ") || strings.HasPrefix(command, "cellshift build-tor ")
	}
	return true
}
