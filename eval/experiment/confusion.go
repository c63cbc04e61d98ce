package experiment

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/cellshift/cellshift/eval/classify"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/internal/plot"
	"github.com/cellshift/cellshift/internal/sheet"
)

// A Confusion counts how often each class was taken for each.
type Confusion struct {
	// Labels names the classes. The background is last, unless nothing was or was taken for it.
	Labels []string `json:"labels"`
	// Cells are in the order of Labels, and leave out the zeros.
	Cells []Cell `json:"cells"`
}

// A Cell counts the instances of one label that were given one label.
type Cell struct {
	Label     string `json:"label"`
	Predicted string `json:"predicted"`
	Count     int    `json:"count"`
}

func (r *Report) confusion() *Confusion {
	names := r.classNames()
	last := len(names) - 1
	index := func(class int) int {
		if class == classify.Background {
			return last
		}
		return class - 1
	}
	c := &Confusion{Labels: append(slices.Clone(names[1:]), names[classify.Background])}
	counts, background := map[[2]int]int{}, false
	for _, p := range r.predictions {
		counts[[2]int{index(p.Actual), index(p.Predicted)}]++
		background = background || min(p.Actual, p.Predicted) == classify.Background
	}
	byPlace := func(a, b [2]int) int { return cmp.Or(a[0]-b[0], a[1]-b[1]) }
	for _, at := range slices.SortedFunc(maps.Keys(counts), byPlace) {
		c.Cells = append(c.Cells, Cell{c.Labels[at[0]], c.Labels[at[1]], counts[at]})
	}
	if !background {
		c.Labels = c.Labels[:last]
	}
	return c
}

// mistakes returns at most n cells off the diagonal, the fullest first.
func (c *Confusion) mistakes(n int) []Cell {
	cells := slices.DeleteFunc(slices.Clone(c.Cells), func(c Cell) bool { return c.Label == c.Predicted })
	slices.SortStableFunc(cells, func(a, b Cell) int { return b.Count - a.Count })
	return cells[:min(n, len(cells))]
}

// WriteCSV writes the matrix with a row for each label, and a column for each prediction.
func (c *Confusion) WriteCSV(to io.Writer) error {
	w := bufio.NewWriter(to)
	line := []byte("label")
	for _, label := range c.Labels {
		line = sheet.AppendText(append(line, ','), label)
	}
	_, _ = w.Write(append(line, '\n')) // Flush reports any failure
	cells := c.Cells
	for _, label := range c.Labels {
		line = sheet.AppendText(line[:0], label)
		for _, predicted := range c.Labels {
			count := 0
			if len(cells) > 0 && cells[0].Label == label && cells[0].Predicted == predicted {
				count, cells = cells[0].Count, cells[1:]
			}
			line = strconv.AppendInt(append(line, ','), int64(count), 10)
		}
		_, _ = w.Write(append(line, '\n'))
	}
	return w.Flush()
}

// PlotConfusion draws the matrix, with each cell as a fraction of its row.
func (r *Report) PlotConfusion(path string, job *output.Job) error {
	c := r.Confusion
	indexes, tested := map[string]int{}, map[string]int{}
	for i, label := range c.Labels {
		indexes[label] = i
	}
	for _, cell := range c.Cells {
		tested[cell.Label] += cell.Count
	}
	matrix := plot.Matrix{Names: c.Labels, Rows: "True label", Columns: "Predicted label", Scale: "Share of the true label (%)"}
	for _, cell := range c.Cells {
		fraction := float64(cell.Count) / float64(tested[cell.Label])
		matrix.Cells = append(matrix.Cells, plot.Share{Row: indexes[cell.Label], Column: indexes[cell.Predicted], Value: fraction})
	}
	matrix.Note = r.note("")
	return matrix.Save(path, job)
}
