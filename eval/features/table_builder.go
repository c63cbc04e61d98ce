package features

import (
	"fmt"

	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/walk"
)

// maxInMemoryValues is how many values a tableBuilder keeps in memory (256 MiB). The rest wait
// in a file, since only the input's end tells whether the table is within MaxValues.
const maxInMemoryValues = 1 << 26

// A block holds rows without their last zeros, which are most of a short trace's sequence.
type block struct {
	values  []float32
	lengths []int32
}

func (b *block) add(row []float32) {
	row = withoutPadding(row)
	b.values, b.lengths = append(b.values, row...), append(b.lengths, int32(len(row)))
}

func withoutPadding(row []float32) []float32 {
	for len(row) > 0 && row[len(row)-1] == 0 {
		row = row[:len(row)-1]
	}
	return row
}

// A tableBuilder collects a Table's values in blocks, so that a large one is copied
// only once, and one that is too large is refused before it fills the memory. It must be closed.
type tableBuilder struct {
	cols, rows int
	blocks     []block
	valueCount int           // of full blocks
	spilled    *spill.Floats // the values of the full blocks that have none, in order; may be nil
}

func (g *tableBuilder) add(row []float32) error {
	last := len(g.blocks) - 1
	if last < 0 || cap(g.blocks[last].values)-len(g.blocks[last].values) < len(row) {
		if err := g.finishBlock(); err != nil {
			return err
		}
		g.blocks = append(g.blocks, block{values: make([]float32, 0, max(len(row), min(g.rows*g.cols, 1<<20)))})
		last++
	}
	g.blocks[last].add(row)
	return g.count(1)
}

// adopt is add for a block that the caller gives up.
func (g *tableBuilder) adopt(b block) error {
	g.blocks = append(g.blocks, b)
	if err := g.count(len(b.lengths)); err != nil {
		return err
	}
	return g.finishBlock()
}

// finishBlock moves the last block's values to the spill file if maxInMemoryValues is exceeded.
func (g *tableBuilder) finishBlock() (err error) {
	if len(g.blocks) == 0 {
		return nil
	}
	last := &g.blocks[len(g.blocks)-1]
	g.valueCount += len(last.values)
	if g.valueCount <= maxInMemoryValues {
		return nil
	}
	if g.spilled == nil {
		if g.spilled, err = spill.NewFloats(); err != nil {
			return err
		}
	}
	if err := g.spilled.Append(last.values); err != nil {
		return fmt.Errorf("write features to a temporary file: %w", err)
	}
	last.values = nil
	return nil
}

func (g *tableBuilder) close() {
	if g.spilled != nil {
		_ = g.spilled.Close() // its values have been copied, or are not needed
	}
}

func (g *tableBuilder) count(rows int) error {
	g.rows += rows
	if g.rows*g.cols > MaxValues {
		return errTooLarge
	}
	return nil
}

// join copies on all cores, since most of its time is the kernel's in supplying the pages.
func (g *tableBuilder) join() (values []float32, err error) {
	var spilled []float32
	if g.spilled != nil {
		if spilled, err = g.spilled.Map(); err != nil {
			return nil, err
		}
	}
	offsets := make([]int, len(g.blocks)+1)
	for i := range g.blocks {
		b := &g.blocks[i]
		offsets[i+1] = offsets[i] + len(b.lengths)*g.cols
		if b.values == nil {
			b.values = spilled
			for _, length := range b.lengths {
				spilled = spilled[length:]
			}
		}
	}

	values = make([]float32, g.rows*g.cols)
	unpack := func(i int) error {
		from := g.blocks[i].values
		for row, length := range g.blocks[i].lengths {
			copy(values[offsets[i]+row*g.cols:], from[:length])
			from = from[length:]
		}
		g.blocks[i] = block{}
		return nil
	}
	return values, walk.Steps(len(g.blocks), func() func(int) error { return unpack })
}
