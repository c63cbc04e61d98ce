package features

// The request and the response of a query: Oh, Li and Hopper, sections 3.2, 4.1 and 4.2.

import (
	"slices"

	"github.com/cellshift/cellshift/internal/format/capture"
)

// tlsHeader is the bytes of a record that its size leaves out.
const tlsHeader = 5

// portions divides a sample's records into its request and its response.
type portions struct {
	known             bool
	request, response []capture.Record

	outgoing, incoming, ordered []capture.Record // kept for their room
}

// divide finds the response, which is the incoming run of the most records and the first
// on a tie, and the request, which is all before it.
func (p *portions) divide(records []capture.Record) {
	p.orderByOffset(records)
	p.known, p.request, p.response = true, p.ordered, nil
	start := 0
	for run := range runs(p.ordered) {
		if run[0].Size < 0 && len(run) > len(p.response) {
			p.request, p.response = p.ordered[:start], run
		}
		start += len(run)
	}
}

// orderByOffset sorts both directions together by where each record starts in its own
// direction's bytes, as relative TCP sequence numbers do. Outgoing records win ties.
// In order of arrival, the client's SENDMEs would cut the response into short runs.
func (p *portions) orderByOffset(records []capture.Record) {
	p.outgoing, p.incoming, p.ordered = p.outgoing[:0], p.incoming[:0], p.ordered[:0]
	for _, r := range records {
		if r.Size < 0 {
			p.incoming = append(p.incoming, r)
		} else {
			p.outgoing = append(p.outgoing, r)
		}
	}

	out, in := p.outgoing, p.incoming
	var sent, received int64
	for len(out) > 0 && len(in) > 0 {
		if sent <= received {
			sent += tlsHeader + int64(out[0].Size)
			p.ordered, out = append(p.ordered, out[0]), out[1:]
		} else {
			received += tlsHeader - int64(in[0].Size)
			p.ordered, in = append(p.ordered, in[0]), in[1:]
		}
	}
	p.ordered = append(append(p.ordered, out...), in...)
}

func (s *Sample) divided() *portions {
	if !s.portions.known {
		s.portions.divide(s.Records)
	}
	return &s.portions
}

// A portion picks some of a sample's records. Its methods are the sets that describe them.
type portion func(*Sample) []capture.Record

var (
	request  portion = func(s *Sample) []capture.Record { return s.divided().request }
	response portion = func(s *Sample) []capture.Record { return s.divided().response }
)

func (p portion) sizes(v []float32, s *Sample, n int) []float32 {
	for _, r := range first(p(s), n) {
		v = append(v, float32(r.Size))
	}
	return v
}

func (p portion) total(v []float32, s *Sample, _ int) []float32 {
	count, largest, mean, sum := sizesOf(p(s))
	return append(v, count, largest, mean, sum)
}

// The next two ignore n, so that they can be reversed before they are cut.

func (p portion) runningBytes(v []float32, s *Sample, _ int) []float32 {
	return runningSums(v, p(s))
}

func (p portion) runningCells(v []float32, s *Sample, _ int) []float32 {
	var sum int64
	for _, r := range p(s) {
		sum += int64(abs(r.Size))
		v = append(v, float32(cellsIn(sum)))
	}
	return v
}

func reversed(add func([]float32, *Sample, int) []float32) func([]float32, *Sample, int) []float32 {
	return func(v []float32, s *Sample, n int) []float32 {
		start := len(v)
		v = add(v, s, n)
		slices.Reverse(v[start:])
		return v
	}
}
