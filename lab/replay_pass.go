package lab

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"

	"github.com/cellshift/cellshift/lab/internal/replay"
	"github.com/cellshift/cellshift/lab/torlab"
	"github.com/cellshift/cellshift/shift"
	"github.com/cellshift/cellshift/trace"
)

// replayDomain is the only name that tor learns. It knows a replay by its number alone.
const replayDomain = "replay.test"

// A pass replays each trace of the input once.
type pass struct {
	config      Config
	copy        int
	seed        uint64 // of the whole run, from which the copies' ids derive
	exit, truth trace.Writer
	report      *ReplayReport
	met         Conditions // set once it has run

	mu    sync.Mutex
	next  func() (*trace.Trace, error, bool)
	takes []*take // by load, as far as the input has been read
}

// A take is the replay of one trace.
type take struct {
	identity trace.Trace    // what the replay keeps of its source
	script   *replay.Script // dropped once played
	cells    int
	skips    replay.Skips
}

func (p *pass) run(ctx context.Context, in trace.Reader) error {
	next, stop := iter.Pull2(trace.All(in))
	defer stop()
	p.next = next

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	loads := &loader{config: p.config, targets: func(load int) target {
		t, err := p.takeOf(load)
		if err != nil {
			fail(err)
		}
		return p.target(load, t)
	}}
	err := loads.onNetwork(ctx, p.config.replayLayout(), func(r *recording) error { return p.write(ctx, r, loads.labels) })
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	p.report.Retried += loads.retried
	p.met = loads.conditions
	return err
}

// takeOf reads the input as far as a load's trace.
func (p *pass) takeOf(load int) (*take, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.takes) <= load {
		source, err, ok := p.next()
		if err != nil {
			return nil, err
		}
		if !ok {
			return nil, errors.New("the input has lost traces since it was first read")
		}
		if err := replay.Check(source); err != nil {
			return nil, err
		}
		if script := replay.NewScript(source); script != nil {
			p.takes = append(p.takes, &take{identity: p.identity(source, script), script: script, cells: script.Cells()})
		}
	}
	return p.takes[load], nil
}

// identity gives the first copy the source's id, and the others ids of their own in its family.
func (p *pass) identity(source *trace.Trace, script *replay.Script) trace.Trace {
	t := *source
	if p.copy > 0 {
		t, _ = shift.Derive(source, ReplayModel, p.seed, p.copy)
	}
	t.Cells, t.Wire = nil, nil
	t.Model, t.Trimmed, t.Truncated = ReplayModel, false, t.Truncated || script.Cut
	return t
}

// target returns the load that plays t. It is labelled with its number.
func (p *pass) target(load int, t *take) target {
	payload := replay.CGOPayload
	if p.config.Legacy {
		payload = replay.LegacyPayload
	}
	// Each attempt has its own listener and stream, and stop may come during the next.
	type attempt struct {
		listener net.Listener
		stream   *replay.Stream
	}
	var current *attempt

	serve := func(listener net.Listener, _ *rand.Rand) (stop func()) {
		a := &attempt{listener: listener}
		current = a
		return func() {
			_ = listener.Close()
			if a.stream != nil {
				a.stream.CloseServer()
			}
		}
	}
	play := func(ctx context.Context, client *torlab.Node, host string) (err error) {
		if err := context.Cause(ctx); err != nil {
			return err // as when the input could not be read
		}
		dial := func(ctx context.Context) (net.Conn, error) { return client.Dial(ctx, host, host+":443") }
		current.stream, err = replay.Connect(ctx, dial, current.listener, payload)
		if err != nil {
			return err
		}
		defer current.stream.CloseClient()
		t.skips, err = current.stream.Play(ctx, t.script)
		if err == nil {
			t.script = nil
		}
		return err
	}
	return target{label: strconv.Itoa(load), domain: replayDomain, serve: serve, play: play}
}

// write gives the traces of the loads that labels names their sources' identity.
func (p *pass) write(ctx context.Context, r *recording, labels map[string]string) error {
	circuits := map[string]*take{} // by the exit's id
	err := eachTrace(ctx, r.exit, func(seen *trace.Trace) error {
		load, err := strconv.Atoi(labels[seen.Label])
		if err != nil {
			return nil //nolint:nilerr // the circuit of no load, or of a failed attempt
		}
		t := p.takes[load]
		circuits[seen.ID] = t
		p.report.count(t, seen)
		return t.write(p.exit, seen, 0)
	})
	if err != nil {
		return err
	}

	written := 0
	err = eachTrace(ctx, r.truth, func(seen *trace.Trace) error {
		t := circuits[r.exitKeys[seen.ID]]
		if t == nil {
			return nil
		}
		written++
		const extensions = 2 // EXTENDED2 cells, which only the guard sees
		return t.write(p.truth, seen, extensions)
	})
	if err != nil {
		return err
	}
	if len(circuits) != len(labels) || written != len(labels) {
		return fmt.Errorf("of %d replays, the exit recorded %d and the guard %d", len(labels), len(circuits), written)
	}
	return nil
}

func (r *ReplayReport) count(t *take, exit *trace.Trace) {
	made := 0
	for _, c := range exit.Cells {
		if c.Relay == trace.RelayData {
			made++
		}
	}
	r.Replays++
	r.Cells += t.cells
	r.Miscounted += max(made-t.cells, t.cells-made)
}

// write stores a relay's view of the take, in which so many relay cells to the client come before CONNECTED.
func (t *take) write(w trace.Writer, seen *trace.Trace, before int) error {
	for _, c := range seen.Cells {
		if c.Dir != trace.ToClient || c.Cmd != trace.CmdRelay {
			continue
		}
		if before == 0 {
			t.skips.Restore(seen.Cells, c.Time)
			break
		}
		before--
	}
	out := t.identity
	out.Cells, out.Position, out.SendmeInc = seen.Cells, seen.Position, seen.SendmeInc
	out.Truncated = out.Truncated || seen.Truncated
	return trace.Write(w, []trace.Trace{out})
}
