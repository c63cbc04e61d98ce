package features

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/internal/text"
	"github.com/cellshift/cellshift/internal/walk"
)

func extension(name string) string { return strings.ToLower(filepath.Ext(name)) }

// ReadFile reads a file of features: CSV or npz by its extension, or else libsvm text.
func ReadFile(ctx context.Context, name string) (t *Table, err error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch extension(name) {
	case ".csv":
		t, err = readCSV(ctx, f)
	case ".npz":
		t, err = readNPZ(ctx, f)
	default:
		t, err = readSVM(ctx, text.Decode(f))
	}
	if err == nil {
		err = t.checkColumns()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	t.restoreGroups()
	t.Set = filepath.Base(name)
	return t.unscrambled(), nil
}

// chunkValues is about how many values one core handles at a time.
const chunkValues = 1 << 16

// inChunks calls work on all cores for each run of about chunkValues among n
// rows of this width, and gives the results to collect in order. The runs
// don't depend on the number of cores.
func inChunks[T any](ctx context.Context, n, width int, work func(from, to int) (T, error), collect func(T) error) error {
	step := max(1, chunkValues/max(1, width))
	start := -step
	next := func() (int, error) {
		start += step
		if start >= n {
			return 0, io.EOF
		}
		return start, nil
	}
	return walk.InOrder(ctx, next, func() func(int, *walk.Turn) error {
		return func(from int, turn *walk.Turn) error {
			result, err := work(from, min(n, from+step))
			if err != nil {
				return err
			}
			if err := turn.Wait(); err != nil {
				return err
			}
			return collect(result)
		}
	})
}

// appendValue appends the shortest text that reads back as x.
func appendValue(text []byte, x float32) []byte {
	if x > -1e9 && x < 1e9 && x == float32(int32(x)) {
		return strconv.AppendInt(text, int64(x), 10)
	}
	return strconv.AppendFloat(text, float64(x), 'g', -1, 32)
}

func parseValue(text string) (float32, error) {
	if n, ok := smallInt(text); ok {
		return float32(n), nil
	}
	x, err := strconv.ParseFloat(text, 32)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, fmt.Errorf("%.40q is not a finite number", strings.Clone(text))
	}
	return float32(x), nil
}

// smallInt reads the commonest kind of value. strconv.Atoi allocates an error for each other kind.
func smallInt(text string) (n int, ok bool) {
	digits := strings.TrimPrefix(text, "-")
	for i := range len(digits) {
		if digits[i]-'0' > 9 {
			return 0, false
		}
		n = 10*n + int(digits[i]-'0')
	}
	if len(digits) < len(text) {
		n = -n
	}
	return n, len(digits) > 0 && len(digits) < 10
}
