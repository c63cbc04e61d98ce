package run

import (
	"context"
	"sync"

	"github.com/cellshift/cellshift/eval/defense"
	"github.com/cellshift/cellshift/internal/format/tracedir"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// Defend writes each trace as it would look under a defense, using all cores, and returns the overheads.
// to.FromBegin doesn't apply: padding hides the first request, so it is the input that is trimmed.
func Defend(ctx context.Context, from pipeline.Source, to pipeline.Destination,
	opt defense.Options) (report *defense.Report, counts pipeline.Counts, err error) {
	if err := opt.Check(); err != nil {
		return nil, counts, err
	}
	defer opt.Close()

	var mu sync.Mutex
	var simulators []*defense.Simulator
	newStage := func() pipeline.Stage {
		mu.Lock()
		defer mu.Unlock()
		simulator := &defense.Simulator{Options: opt}
		simulators = append(simulators, simulator)
		return newDefenseStage(ctx, simulator)
	}
	err = from.Read(ctx, func(in *pipeline.Input) error {
		out, err := pipeline.Create(to.Name, to.Options)
		if err != nil {
			return err
		}
		defer out.Abort()
		counter := pipeline.NewCountingOutput(out, to.Name, to.Options)
		counter.BeforeClose = opt.Close
		counts, err = counter.Transfer(ctx, in, counter, newStage)
		return err
	})
	if err != nil {
		return nil, counts, err
	}

	report = &defense.Report{Link: opt.Link.String()}
	for _, simulator := range simulators {
		report.Add(simulator.Report)
	}
	return report, counts, nil
}

func newDefenseStage(ctx context.Context, simulator *defense.Simulator) pipeline.Stage {
	return func(t *trace.Trace, out *pipeline.Emitter) error {
		paths, err := simulator.Defend(ctx, t)
		if err != nil {
			return err
		}
		for _, defended := range paths {
			defended.Cells = append(out.Alloc(len(defended.Cells))[:0], defended.Cells...)
			if err := out.Emit(defended); err != nil {
				return err
			}
		}
		return nil
	}
}

// MeasureOverhead is defense.Measure for two inputs. The filters of originals apply to it alone.
func MeasureOverhead(ctx context.Context, originals pipeline.Source, defended string, fromBegin *bool) (report *defense.Report, err error) {
	opt := defense.MeasureOptions{FromBegin: fromBegin, Notes: originals.Options.Notes}
	if !originals.IsPipe() {
		if opt.FileNames, err = tracedir.ReadExportedNames(originals.Name); err != nil {
			return nil, err
		}
	}
	err = originals.Read(ctx, func(before *pipeline.Input) error {
		return originals.Beside(defended).Read(ctx, func(after *pipeline.Input) error {
			report, err = defense.Measure(ctx, before, after, opt)
			return err
		})
	})
	return report, err
}
