// Package deep has another program train a classifier: our neural networks,
// which are Python on PyTorch, or a researcher's own. Both speak the protocol
// of docs/classifier-protocol.md. The program sees numbers only, and never an
// id, a label's name or the classes of the test rows.
package deep

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cellshift/cellshift/eval/internal/program"
)

// A Program trains on a job and predicts its test rows.
type Program struct {
	name        string           // for messages
	path        string           // of the executable
	env         []string         // defaults for its environment
	fingerprint []byte           // changes when the program does
	network     *networkSettings // nil for a researcher's program
}

// External returns the researcher's program at path, or of that name in PATH.
func External(path string) (*Program, error) {
	found, err := program.Find(path)
	if err != nil {
		return nil, fmt.Errorf("can't run the classifier: %w", err)
	}
	fingerprint, err := os.ReadFile(found)
	if err != nil {
		return nil, err
	}
	return &Program{name: path, path: found, fingerprint: fingerprint}, nil
}

// Labelled is rows of one width with their classes.
type Labelled struct {
	Rows  [][]float32
	Class []int
}

// A Job is one training and the rows to test it on.
type Job struct {
	Train, Valid Labelled // Valid may be empty
	Test         [][]float32
	Classes      int  // they are numbered from 0
	Background   bool // class 0 is all that is not monitored
	Balance      bool // each class should count as much as any other
	Seed         uint32

	// Resume is a directory that keeps the job's state, so that the same job goes on where it was stopped. It may be empty.
	Resume string

	// Either of these may be nil.
	Progress func(fraction float64) // is told how much of the job is done
	Say      func(text string)      // is given the program's messages, such as the end of an epoch
}

func (j *Job) log(text string) {
	if j.Say != nil {
		j.Say(text)
	}
}

// Run has the program do the job, and calls handleRow with the probabilities of each
// test row in turn. When it returns, the program and its files are gone.
func (p *Program) Run(ctx context.Context, job *Job, handleRow func(probabilities []float64)) (err error) {
	width := len(job.Train.Rows[0])
	if p.network != nil && width%p.network.Channels != 0 {
		return fmt.Errorf("%s takes %d sequences of one length, which %d features can't be", p.name, p.network.Channels, width)
	}

	dir, removeDir, err := createTempDir()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeDir()) }()

	digest, err := writeArrays(ctx, dir, job)
	if err != nil {
		return err
	}
	if job.Resume != "" {
		return p.runResumably(ctx, dir, job, digest, handleRow)
	}
	if err := p.execute(ctx, dir, job, p.settings(job)); err != nil {
		return err
	}
	return p.readResult(dir, job, handleRow)
}
