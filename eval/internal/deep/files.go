package deep

// This file writes a job's directory and reads the result from it.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/npy"
)

const (
	protocolVersion   = 1
	probabilitiesFile = "probabilities.npy"
)

// settings is job.json.
type settings struct {
	Protocol   int    `json:"protocol"`
	Classes    int    `json:"classes"`
	Background bool   `json:"background"`
	Balance    bool   `json:"balance"`
	Seed       uint32 `json:"seed"`
	Cores      int    `json:"cores"`
	State      string `json:"state,omitempty"`
	*networkSettings
}

func (p *Program) settings(job *Job) settings {
	return settings{
		Protocol: protocolVersion, Classes: job.Classes, Background: job.Background, Balance: job.Balance, Seed: job.Seed,
		networkSettings: p.network,
	}
}

func (s settings) write(dir string) error {
	encoded, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "job.json"), encoded, 0o600)
}

// An array is the contents of a .npy file.
type array struct {
	name   string
	header []byte
	parts  [][]byte
}

func newRowsArray(name string, rows [][]float32, width int) array {
	parts := make([][]byte, len(rows))
	for i, row := range rows {
		parts[i] = spill.Bytes(row)
	}
	return array{name, npy.Header(npy.Float32, int64(len(rows)), int64(width)), parts}
}

func newClassesArray(name string, classes []int) array {
	items := make([]int32, len(classes))
	for i, class := range classes {
		items[i] = int32(class)
	}
	return array{name, npy.Header(npy.Int32, int64(len(items))), [][]byte{spill.Bytes(items)}}
}

// writeArrays writes the job's arrays, and returns a digest of them all.
func writeArrays(ctx context.Context, dir string, job *Job) (uint64, error) {
	width := len(job.Train.Rows[0])
	digest := xxhash.New()
	for _, a := range []array{
		newRowsArray("train.npy", job.Train.Rows, width),
		newClassesArray("train-classes.npy", job.Train.Class),
		newRowsArray("valid.npy", job.Valid.Rows, width),
		newClassesArray("valid-classes.npy", job.Valid.Class),
		newRowsArray("test.npy", job.Test, width),
	} {
		if err := a.write(ctx, dir, digest); err != nil {
			return 0, err
		}
	}
	return digest.Sum64(), nil
}

func (a array) write(ctx context.Context, dir string, digest io.Writer) (err error) {
	file, err := os.OpenFile(filepath.Join(dir, a.name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	sparse := spill.NewWriter(file)
	both := io.MultiWriter(sparse, digest)
	for _, part := range slices.Insert(a.parts, 0, a.header) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if _, err := both.Write(part); err != nil {
			return err
		}
	}
	return sparse.Finish()
}

// readResult checks the probabilities in dir and passes them on, a row at a time.
func (p *Program) readResult(dir string, job *Job, handleRow func([]float64)) error {
	file, err := os.Open(filepath.Join(dir, probabilitiesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s ended without writing %s in the directory that it was given", p.name, probabilitiesFile)
	}
	if err != nil {
		return err
	}
	defer file.Close()

	if err := readProbabilities(file, job, handleRow); err != nil {
		return fmt.Errorf("%s wrote a bad %s: %w", p.name, probabilitiesFile, err)
	}
	return nil
}

func readProbabilities(file io.Reader, job *Job, handleRow func([]float64)) error {
	array, err := npy.OpenArray(probabilitiesFile, file)
	if err != nil {
		return err
	}
	if array.IsText() {
		return errors.New("it holds text, not numbers")
	}
	if !slices.Equal(array.Shape, []int64{int64(len(job.Test)), int64(job.Classes)}) {
		return fmt.Errorf("its shape is %v, but there are %d test rows and %d classes", array.Shape, len(job.Test), job.Classes)
	}

	var items []byte
	var row []float64
	for i := range job.Test {
		items, err = array.Read(items, 1)
		if err != nil {
			return err
		}
		row = array.Floats(row, items)
		if err := checkProbabilities(row); err != nil {
			return fmt.Errorf("row %d %w", i, err)
		}
		handleRow(row)
	}
	return nil
}

func checkProbabilities(row []float64) error {
	// The tolerance is for a softmax at half precision.
	const tolerance = 0.02
	sum := 0.0
	for _, p := range row {
		if math.IsNaN(p) {
			return errors.New("has a value that is not a number, so the training may have diverged")
		}
		if p < 0 {
			return fmt.Errorf("has the negative value %g", p)
		}
		sum += p
	}
	if math.Abs(sum-1) > tolerance {
		return fmt.Errorf("sums to %g, not to 1", sum)
	}
	return nil
}
