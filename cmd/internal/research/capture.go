package research

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/internal/format/capture"
)

// A secondsFlag is a duration, typed as seconds or with a unit.
type secondsFlag struct{ d *time.Duration }

func (f secondsFlag) String() string { return strconv.FormatFloat(f.d.Seconds(), 'f', -1, 64) }
func (f secondsFlag) Type() string   { return "SECONDS" }

func (f secondsFlag) Set(text string) (err error) {
	if *f.d, err = time.ParseDuration(text); err != nil {
		*f.d, err = time.ParseDuration(text + "s")
	}
	if err != nil || *f.d < 0 {
		return errors.New("give seconds, such as 0.04, or a time with its unit, such as 40ms")
	}
	return nil
}

func captureFlags(cmd *cobra.Command, opt *capture.Options) {
	opt.Claims = map[string]string{}
	cmd.Flags().Var(&opt.Flow, "flow",
		"read these connections of a capture: client=ADDRESS, the guard's ADDRESS or :PORT, all, largest, or a number "+
			"(default one client's Tor connections)")
	cmd.Flags().Var(secondsFlag{&opt.Split}, "idle-gap", "split a capture into visits wherever it is idle this long")
	cmd.Flags().StringVar(&opt.Labels, "capture-labels", "",
		"label captures from this CSV `FILE` (columns file, label), not by their paths")
	cmd.Flags().Var(&opt.LabelFrom, "label-from",
		"label files by their names, or by their directories at this level (1 for the input's subdirectories)")
	cli.DeclareFlags(cmd, cli.File, "capture-labels")
}
