package relaysetup

import (
	"context"
	"fmt"
	"io"
	"strings"
)

// A Plan is the changes that a host still needs, in order. One that is
// interrupted is finished by making and applying another.
type Plan struct {
	host  *Host
	steps []step
}

type step struct {
	description string
	apply       func(context.Context) error
}

func (p *Plan) add(apply func(context.Context) error, format string, args ...any) {
	p.steps = append(p.steps, step{fmt.Sprintf(format, args...), apply})
}

func (p *Plan) addCommand(description, program string, args ...string) {
	p.add(func(ctx context.Context) error { return p.host.Run(ctx, program, args...) }, "%s", description)
}

// WriteText lists the changes.
func (p *Plan) WriteText(w io.Writer) error {
	var text strings.Builder
	if len(p.steps) == 0 {
		text.WriteString("Nothing needs to change.\n")
	} else {
		text.WriteString("This will:\n")
	}
	for n, step := range p.steps {
		fmt.Fprintf(&text, "%3d. %s\n", n+1, step.description)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// Apply makes the changes, and stops at the first that fails.
func (p *Plan) Apply(ctx context.Context) error {
	for n, step := range p.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		p.host.logf("step %d of %d", n+1, len(p.steps))
		if err := step.apply(ctx); err != nil {
			return fmt.Errorf("step %d failed: %w", n+1, err)
		}
	}
	return nil
}
