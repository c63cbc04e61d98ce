package crawl

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/lab/crawl/browser"
	"github.com/cellshift/cellshift/lab/internal/marking"
)

// An Outcome says how a load ended.
type Outcome = loadlog.Outcome

// The outcomes, which docs/crawl.md describes.
const (
	OK          = loadlog.OK
	Small       = loadlog.Small
	Split       = loadlog.Split
	TimedOut    = loadlog.TimedOut
	Crashed     = loadlog.Crashed
	Failed      = loadlog.Failed
	Interrupted = loadlog.Interrupted
	Unrecorded  = loadlog.Unrecorded
)

var (
	errTimeout     = errors.New("the load did not finish in time")
	errSmall       = errors.New("the page is too small to be a result")
	errInterrupted = errors.New("the command was stopped during the load")
)

func classifyOutcome(failure error) Outcome {
	switch {
	case failure == nil:
		return OK
	case errors.Is(failure, marking.ErrNotRecorded):
		return Unrecorded
	case errors.Is(failure, errInterrupted), errors.Is(failure, marking.ErrUnavailable):
		return Interrupted
	case errors.Is(failure, errSmall):
		return Small
	case errors.Is(failure, marking.ErrSplit):
		return Split
	case errors.Is(failure, errTimeout):
		return TimedOut
	case errors.Is(failure, browser.ErrCrashed):
		return Crashed
	}
	return Failed
}

// countsAsAttempt reports whether an outcome describes the page, and not tor.
func countsAsAttempt(outcome Outcome) bool {
	return outcome != Split && outcome != Interrupted && outcome != Unrecorded
}

func setOutcome(result *loadlog.Result, failure error) {
	result.Outcome = classifyOutcome(failure)
	if failure != nil {
		result.Reason = strings.ReplaceAll(failure.Error(), "\n", ": ")
	}
}

// finishLoad commits a started load unless it has failed, and returns why it
// failed. A lost circuit is the cause of whatever else went wrong.
func finishLoad(ctx context.Context, circuit *marking.Load, result *loadlog.Result, failure error, keepFailed bool) error {
	if err := circuit.Check(); err != nil {
		return err
	}
	if failure != nil && (!keepFailed || !countsAsAttempt(classifyOutcome(failure))) {
		return failure
	}
	var err error
	result.Truncated, err = circuit.Commit(ctx)
	return cmp.Or(failure, err)
}
