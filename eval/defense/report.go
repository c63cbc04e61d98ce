package defense

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/cellshift/cellshift/eval/internal/metrics"
	"github.com/cellshift/cellshift/trace"
)

// A Report is what a defense cost over all traces. Each copy counts as a trace, and a trace's paths as one.
// An overhead is NaN, and null in JSON, where it is undefined: padding with no real cell, or a delay with no duration.
type Report struct {
	Traces    int64 `json:"traces"`
	RealCells int64 `json:"real_cells"`
	Packets   int64 `json:"packets"`
	// Link is the Link that was assumed, as text, or UnknownLink.
	Link string `json:"link"`
	// Bandwidth is the bytes of padding over the bytes of real cells.
	Bandwidth float64 `json:"bandwidth_overhead"`
	// BandwidthOut and BandwidthIn are the same for what the client sends, and what it receives.
	BandwidthOut float64 `json:"bandwidth_overhead_out"`
	BandwidthIn  float64 `json:"bandwidth_overhead_in"`
	// MeanDelay is how long the defense holds a real cell up, in seconds. Measure can't tell, and leaves it nil.
	MeanDelay *float64 `json:"mean_delay,omitempty"`
	// Latency is the delay of each trace's last real cell over the traces' durations.
	Latency float64 `json:"latency_overhead"`

	useful, sent [2]int64 // bytes, by way
	// Whole microseconds add up exactly, in any order, for 285 years.
	duration, delay float64
	cellDelays      int64
}

// UnknownLink is the Link in a Report of traces that were defended elsewhere.
const UnknownLink = "unknown"

// computeCost is the report of one trace.
func computeCost(plain, defended traceSummary, link string) Report {
	r := Report{
		Traces:     1,
		Link:       link,
		duration:   float64(plain.end - plain.start),
		delay:      float64(defended.end - plain.end),
		cellDelays: defended.timeSum - plain.timeSum,
	}
	for i := range r.sent {
		r.RealCells += plain.packets[i]
		r.Packets += defended.packets[i]
		r.useful[i] = plain.packets[i] * plain.size
		r.sent[i] = defended.packets[i] * defended.size
	}
	return r
}

// Add makes r cover the traces of other too.
func (r *Report) Add(other Report) {
	r.Traces += other.Traces
	r.RealCells += other.RealCells
	r.Packets += other.Packets
	r.Link = cmp.Or(r.Link, other.Link)
	for i := range r.sent {
		r.useful[i] += other.useful[i]
		r.sent[i] += other.sent[i]
	}
	r.duration += other.duration
	r.delay += other.delay
	r.cellDelays += other.cellDelays

	out, in := way(trace.ToServer), way(trace.ToClient)
	r.Bandwidth = overhead(r.sent[out]+r.sent[in], r.useful[out]+r.useful[in])
	r.BandwidthOut = overhead(r.sent[out], r.useful[out])
	r.BandwidthIn = overhead(r.sent[in], r.useful[in])
	r.Latency = ratio(r.delay, r.duration)
	if r.RealCells > 0 && r.Link != UnknownLink {
		r.MeanDelay = new(float64(r.cellDelays) / float64(r.RealCells) / 1e6)
	}
}

func overhead(sent, useful int64) float64 { return ratio(float64(sent-useful), float64(useful)) }

func ratio(added, base float64) float64 {
	switch {
	case added == 0:
		return 0
	case base == 0:
		return math.NaN()
	}
	return added / base
}

// plainReport is a Report without its methods.
type plainReport Report

// A jsonReport shadows the overheads with numbers that may be null.
type jsonReport struct {
	*plainReport
	Bandwidth    metrics.Fraction `json:"bandwidth_overhead"`
	BandwidthOut metrics.Fraction `json:"bandwidth_overhead_out"`
	BandwidthIn  metrics.Fraction `json:"bandwidth_overhead_in"`
	Latency      metrics.Fraction `json:"latency_overhead"`
}

// MarshalJSON writes an undefined overhead as null.
func (r Report) MarshalJSON() ([]byte, error) {
	type f = metrics.Fraction
	return json.Marshal(jsonReport{(*plainReport)(&r), f(r.Bandwidth), f(r.BandwidthOut), f(r.BandwidthIn), f(r.Latency)})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (r *Report) UnmarshalJSON(text []byte) error {
	read := jsonReport{plainReport: (*plainReport)(r)}
	err := json.Unmarshal(text, &read)
	r.Bandwidth, r.Latency = float64(read.Bandwidth), float64(read.Latency)
	r.BandwidthOut, r.BandwidthIn = float64(read.BandwidthOut), float64(read.BandwidthIn)
	return err
}

// Percent returns an overhead as text, with so many decimals.
func Percent(overhead float64, decimals int) string {
	if math.IsNaN(overhead) {
		return "undefined"
	}
	return fmt.Sprintf("%.*f%%", decimals, 100*overhead)
}

const reportText = `traces              %d
real cells          %d
packets             %d
link                %s
bandwidth overhead  %s
  outgoing          %s
  incoming          %s
latency overhead    %s%s
`

// WriteText prints the report for people.
func (r *Report) WriteText(w io.Writer) error {
	var more string
	switch {
	case r.Link == UnknownLink && !math.IsNaN(r.Latency):
		more = " at most, since the last packet may be padding"
	case r.MeanDelay != nil:
		more = fmt.Sprintf("\nmean delay of cells %.3f s", *r.MeanDelay)
	}
	_, err := fmt.Fprintf(w, reportText, r.Traces, r.RealCells, r.Packets, r.Link,
		Percent(r.Bandwidth, 1), Percent(r.BandwidthOut, 1), Percent(r.BandwidthIn, 1), Percent(r.Latency, 1), more)
	return err
}
