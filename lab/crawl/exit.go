package crawl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cellshift/cellshift/internal/loadlog"
	"github.com/cellshift/cellshift/internal/walk"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/sink/stream"
	"github.com/cellshift/cellshift/trace"
	"github.com/cellshift/cellshift/trace/shard"
)

// shardPollInterval is how often a pending trace is looked for in a directory.
const shardPollInterval = 250 * time.Millisecond

// An Exit says where to see what the exit records.
type Exit struct {
	Name         string // its directory of shards, or its stream's URL; empty for nowhere
	Auth         stream.Auth
	TraceTimeout time.Duration // how long after a load's end its trace may take
}

// A watcher looks for the traces of loads. A nil one takes them all as recorded.
type watcher struct {
	Exit
	alive   context.Context // ends when the traces can't be read
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	pending map[*pendingLoad]bool
}

// A pendingLoad is a load whose trace may come at any time.
type pendingLoad struct {
	watcher   *watcher
	label, id string
	found     chan struct{}
}

func (e Exit) watch(ctx context.Context) (*watcher, error) {
	if e.Name == "" {
		return nil, nil
	}
	w := &watcher{Exit: e, pending: map[*pendingLoad]bool{}}
	w.alive, w.stop = context.WithCancelCause(ctx)
	open := w.openDirectory
	if pipeline.IsStream(e.Name) {
		open = w.openStream
	}
	follow, err := open()
	if err != nil {
		w.close()
		return nil, fmt.Errorf("cannot see the exit's traces: %w", err)
	}
	w.running.Go(func() { w.stop(follow()) })
	return w, nil
}

// findUntraced returns those of a log's entries that should have a trace at the exit, and don't.
func (e Exit) findUntraced(ctx context.Context, entries []Entry) (map[*Entry]bool, error) {
	if e.Name == "" || len(entries) == 0 {
		return nil, nil
	}
	matcher := loadlog.NewMatcher([]loadlog.Log{{Entries: entries}}, nil)
	matchBatch := func(batch *trace.Batch, _ *walk.Turn) error {
		for i := range batch.Traces {
			matcher.Keep(&batch.Traces[i])
		}
		return nil
	}
	if !pipeline.IsStream(e.Name) {
		shards, err := listShards(e.Name)
		if err != nil || len(shards) == 0 { // Open refuses a directory that has none
			return matcher.FindUntraced(), err
		}
	}
	in, err := pipeline.Open(e.Name, pipeline.ReadOptions{Stream: pipeline.StreamOptions{Context: ctx, Auth: e.Auth}})
	if err != nil {
		return nil, fmt.Errorf("cannot see the exit's traces: %w", err)
	}
	defer in.Close()
	if err := walk.Batches(ctx, in, func() walk.Worker { return matchBatch }); err != nil {
		return nil, fmt.Errorf("cannot see the exit's traces: %w", err)
	}
	return matcher.FindUntraced(), nil
}

// listShards returns the names of the finished and open shards in dir.
func listShards(dir string) (names []string, err error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if name := file.Name(); strings.Contains(name, shard.Ext) && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, err
}

func (w *watcher) close() {
	if w != nil {
		w.stop(nil)
		w.running.Wait()
	}
}

func (w *watcher) openStream() (follow func() error, err error) {
	// Without Follow this fails on a stream that isn't there, for which a follower would wait.
	opt := pipeline.ReadOptions{Stream: pipeline.StreamOptions{Context: w.alive, Auth: w.Auth, DeliverNew: true}}
	in, err := pipeline.Open(w.Name, opt)
	if err != nil {
		return nil, err
	}
	if err := w.read(in); err != nil {
		return nil, err
	}

	opt.Stream.Follow = true
	in, err = pipeline.Open(w.Name, opt)
	return func() error { return w.read(in) }, err
}

func (w *watcher) openDirectory() (follow func() error, err error) {
	names, err := listShards(w.Name)
	if err != nil {
		return nil, err
	}
	finished := map[string]bool{}
	for _, name := range names {
		finished[name] = strings.HasSuffix(name, shard.Ext)
	}
	return func() error {
		ticker := time.NewTicker(shardPollInterval)
		defer ticker.Stop()
		for {
			select {
			case <-w.alive.Done():
				return nil
			case <-ticker.C:
			}
			if err := w.readShards(finished); err != nil {
				return err
			}
		}
	}, nil
}

// readShards reads the open shard, and each finished one once.
func (w *watcher) readShards(finished map[string]bool) error {
	if w.idle() {
		return nil
	}
	names, err := listShards(w.Name)
	if err != nil {
		return err
	}
	for _, name := range names {
		if finished[name] {
			continue
		}
		in, err := pipeline.Open(filepath.Join(w.Name, name), pipeline.ReadOptions{})
		if err == nil {
			err = w.read(in)
		}
		// The open one may have been renamed since, or have no header yet.
		finished[name] = strings.HasSuffix(name, shard.Ext)
		if err != nil && (finished[name] || errors.Is(err, fs.ErrPermission)) {
			return err
		}
	}
	return nil
}

func (w *watcher) idle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.pending) == 0
}

func (w *watcher) read(in *pipeline.Input) error {
	defer in.Close()
	return walk.Batches(w.alive, in, func() walk.Worker { return w.look })
}

func (w *watcher) look(batch *trace.Batch, _ *walk.Turn) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for a := range w.pending {
		for i := range batch.Traces {
			t := &batch.Traces[i]
			if a.id != "" && a.id == loadlog.IDOf(t) || a.id == "" && a.label == t.Label {
				close(a.found)
				delete(w.pending, a)
				break
			}
		}
	}
	return nil
}

// expect must be called before the load is marked. The caller must cancel the result.
func (w *watcher) expect(label, id string) *pendingLoad {
	if w == nil {
		return nil
	}
	a := &pendingLoad{watcher: w, label: label, id: id, found: make(chan struct{})}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending[a] = true
	return a
}

func (a *pendingLoad) cancel() {
	if a == nil {
		return
	}
	a.watcher.mu.Lock()
	defer a.watcher.mu.Unlock()
	delete(a.watcher.pending, a)
}

// confirm waits for the trace of a marked load that succeeded. If none comes, it
// changes the entry's outcome and returns why.
func (a *pendingLoad) confirm(ctx context.Context, e *Entry) error {
	if a == nil || e.Outcome != OK || e.Marked == "" {
		return nil
	}
	w := a.watcher
	var err error
	select {
	case <-a.found:
		return nil
	case <-w.alive.Done():
		err = fmt.Errorf("cannot see the exit's traces: %w", context.Cause(w.alive))
	case <-time.After(w.TraceTimeout):
		err = fmt.Errorf("the exit has stored no trace of %q after %v; check that the token is the exit's, "+
			"that its mode is consent, and that its daemon runs", e.Label, w.TraceTimeout)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx) // the load is as good as one that nobody looked for
	}
	e.Outcome, e.Reason = Unrecorded, err.Error()
	return err
}
