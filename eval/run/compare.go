package run

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cellshift/cellshift/eval/compare"
	"github.com/cellshift/cellshift/eval/experiment"
	"github.com/cellshift/cellshift/internal/option"
	"github.com/cellshift/cellshift/internal/output"
	"github.com/cellshift/cellshift/pipeline"
)

// A CompareConfig names a comparison's inputs, which are traces or captures, and its output.
type CompareConfig struct {
	compare.Comparison
	// Each of Train is tested on each of Test, or cross-validated if there is none.
	Train, Test []pipeline.Source
	OutputDir   string // made through the first input's Job
}

// Compare runs a comparison and writes its report. If it fails or is interrupted, the finished
// trainings stay in a hidden directory beside the output, where the next run with that output finds them.
func Compare(ctx context.Context, config CompareConfig) (*compare.Results, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	job := config.Train[0].Options.Job
	dir, err := job.CreateDir(config.OutputDir, output.Report)
	if err != nil {
		return nil, err
	}
	defer dir.Abort()
	cache, err := compare.NewCache(ctx, config.OutputDir, dir.Path)
	if err != nil {
		return nil, err
	}
	out := reportDir{job, dir.Path}

	comparison, resultCount := config.Comparison, 0
	comparison.Cache, comparison.Experiment.SkipBound = cache, true
	comparison.OnResult = func(result *compare.Result, report *experiment.Report) error {
		resultCount++
		result.Predictions = fmt.Sprintf("predictions/%d.csv", resultCount)
		if err := out.writePredictions(result.Predictions, report); err != nil || config.OnResult == nil {
			return err
		}
		return config.OnResult(result, report)
	}
	var results *compare.Results
	err = withRereadableInputs(ctx, slices.Concat(config.Train, config.Test), nil, func(inputs []compare.Input) (err error) {
		results, err = comparison.Run(ctx, compare.Inputs{Train: inputs[:len(config.Train)], Test: inputs[len(config.Train):]})
		return err
	})
	if err != nil {
		if log := config.Experiment.Log; cache.TrainedCount > 0 && log != nil {
			log("the finished trainings are kept in " + cache.PendingDir + ", for the next run with this output")
		}
		return nil, err
	}

	results.Trained, results.Reused = cache.TrainedCount, cache.ReusedCount
	if err := out.writeResults(results); err != nil {
		return nil, err
	}
	if err := dir.Commit(); err != nil {
		return nil, err
	}
	cache.RemovePending()
	return results, nil
}

func (c CompareConfig) check() error {
	if err := c.CheckOptions(len(c.Train), len(c.Test)); err != nil {
		return err
	}
	if !slices.Contains([]string{"", experiment.Closed, experiment.MultiLabel}, c.Experiment.Setting) {
		return option.Misusef("a comparison's {setting} must be %s or %s", experiment.Closed, experiment.MultiLabel)
	}
	if c.OutputDir == pipeline.Stdio {
		return option.Misusef("a comparison is a directory, so it can't go to standard output")
	}
	named := map[string]bool{}
	for _, source := range slices.Concat(c.Train, c.Test) {
		switch {
		case source.HoldsFeatures():
			return option.Misusef("%s holds features, but a comparison needs traces or captures", source.Name)
		case named[source.Name]:
			return option.Misusef("%s is named as more than one set", source.Name)
		}
		named[source.Name] = true
	}
	return nil
}

// A reportDir is a comparison's output, while it is being written.
type reportDir struct {
	job  *output.Job
	path string
}

func (d reportDir) writeFile(name string, content []byte) error {
	path := filepath.Join(d.path, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return d.job.WriteFile(path, content)
}

func (d reportDir) writePredictions(name string, report *experiment.Report) error {
	var content bytes.Buffer
	if err := report.WritePredictions(&content); err != nil {
		return err
	}
	return d.writeFile(name, content.Bytes())
}

func (d reportDir) writeResults(results *compare.Results) error {
	var provenanceLines []string
	if d.job != nil && d.job.Made.Command != nil {
		provenanceLines = d.job.Made.Lines()
	}
	files, err := results.RenderFiles(provenanceLines)
	if err != nil {
		return err
	}
	for name, content := range files {
		if err := d.writeFile(name, content); err != nil {
			return err
		}
	}
	return nil
}
