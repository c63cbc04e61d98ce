package defense

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/cellshift/cellshift/internal/setting"
	"github.com/cellshift/cellshift/trace"
)

// TrafficSliver is the defense of De la Cadena et al., "TrafficSliver: Fighting
// Website Fingerprinting Attacks with Traffic Splitting" (CCS 2020), with its
// batched weighted random strategy. It adds no padding, and all circuits are equally fast.
type TrafficSliver struct {
	Circuits           int // m
	MinBatch, MaxBatch int
}

const maxCircuits = 100

var trafficSliverEntry = entry{
	Name: "trafficsliver",
	Help: "TrafficSliver: batches of cells over several circuits, each seen as a trace",
	New: func() (Defense, []setting.Setting) {
		s := &TrafficSliver{Circuits: 5, MinBatch: 50, MaxBatch: 70}
		return s, s.settings()
	},
}

func (s *TrafficSliver) settings() []setting.Setting {
	return []setting.Setting{
		{Name: "circuits", Symbol: "m", Help: "circuits to split over", Value: setting.Count(&s.Circuits, maxCircuits)},
		{Name: "min-batch", Help: "the minimum batch size, sampled at each cell", Value: setting.Count(&s.MinBatch, trace.MaxCells)},
		{Name: "max-batch", Help: "the maximum batch size", Value: setting.Count(&s.MaxBatch, trace.MaxCells)},
	}
}

func (TrafficSliver) markTrusted() {}

// Check implements Defense.
func (s TrafficSliver) Check() error {
	if s.MaxBatch < s.MinBatch {
		return fmt.Errorf("max-batch is %d; it must be at least min-batch, %d", s.MaxBatch, s.MinBatch)
	}
	return setting.Check(s.settings())
}

// A splitter chooses the circuits for one direction.
type splitter struct {
	weights            []float64 // cumulative
	circuit, cellCount int
}

// newSplitter samples weights from the flat Dirichlet distribution, which is that of exponentials over their sum.
func newSplitter(circuits int, rng *rand.Rand) splitter {
	s := splitter{weights: make([]float64, circuits)}
	var sum float64
	for i := range s.weights {
		sum += rng.ExpFloat64()
		s.weights[i] = sum
	}
	s.chooseCircuit(rng)
	return s
}

func (s *splitter) chooseCircuit(rng *rand.Rand) {
	s.circuit, _ = slices.BinarySearch(s.weights, rng.Float64()*s.weights[len(s.weights)-1])
}

// Defend implements Defense. As in the authors' simulator, a batch size is sampled anew
// for each cell, and the batch ends if the direction's count of cells is a multiple of it.
func (s TrafficSliver) Defend(_ context.Context, w *Wire, t *trace.Trace, rng *rand.Rand) error {
	senders := [...]splitter{newSplitter(s.Circuits, rng), newSplitter(s.Circuits, rng)}
	current := -1
	for _, c := range t.Cells {
		sender := &senders[way(c.Dir)]
		if sender.circuit != current {
			current = sender.circuit
			w.Take(current)
		}
		w.Put(c.Time, c.Dir)
		w.Carry()

		sender.cellCount++
		if batchSize := s.MinBatch + rng.IntN(s.MaxBatch-s.MinBatch+1); sender.cellCount%batchSize == 0 {
			sender.chooseCircuit(rng)
		}
	}
	return nil
}
