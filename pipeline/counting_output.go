package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/cellshift/cellshift/internal/format/gtt23"
	"github.com/cellshift/cellshift/internal/format/npz"
	"github.com/cellshift/cellshift/trace"
)

// A CountingOutput is an Output that counts what is really stored, and refuses to
// finish if all that there was to store has been left out.
type CountingOutput struct {
	Output
	Traces, Cells int64
	// BeforeClose, if set, is called by Transfer after the last trace. Its error leaves the output unfinished.
	BeforeClose func() error

	opt     WriteOptions
	longest int // the format cuts a trace to this many cells
}

// NewCountingOutput returns a CountingOutput of out, which Create made of name and opt.
func NewCountingOutput(out Output, name string, opt WriteOptions) *CountingOutput {
	c := &CountingOutput{Output: out, opt: opt, longest: trace.MaxCells}
	format, _ := chooseFormat(opt.Format, name) // Create has accepted it
	switch format {
	case npzFormat:
		c.longest = cmp.Or(opt.NPZ.Length, npz.DefaultLength)
	case gtt23Format:
		c.longest = gtt23.MaxCells
	}
	return c
}

// Encode implements trace.Writer.
func (c *CountingOutput) Encode(traces []trace.Trace) (trace.Commit, error) {
	count, cells := int64(len(traces)), int64(0)
	for i := range traces {
		cells += int64(min(len(traces[i].Cells), c.longest))
	}
	commit, err := c.Output.Encode(traces)
	return func() error {
		c.Traces += count
		c.Cells += cells
		return commit()
	}, err
}

// Close implements trace.Writer. An input that is empty makes an empty output.
func (c *CountingOutput) Close() error {
	reasons := c.opt.Notes.Lines()
	if c.Traces == 0 && len(reasons) > 0 {
		return fmt.Errorf("no trace is left to write (%s)", strings.Join(reasons, "; "))
	}
	return c.Output.Close()
}

// Transfer is the function Transfer from in to w, which is c or writes to it.
func (c *CountingOutput) Transfer(ctx context.Context, in *Input, w trace.Writer, newStage func() Stage) (Counts, error) {
	var closing Output = c
	if c.opt.Stream.Follow || c.opt.Stream.Durable != "" {
		// A worker sees only its share of a stream, and a follower only what came in its time.
		closing = c.Output
	}
	counts, err := transfer(ctx, in, c.Output, w, newStage, func() error {
		if c.BeforeClose != nil {
			if err := c.BeforeClose(); err != nil {
				return err
			}
		}
		return closing.Close()
	})
	counts.TracesOut, counts.CellsOut = c.Traces, c.Cells
	return counts, err
}
