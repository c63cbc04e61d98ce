package research

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cellshift/cellshift/cmd/internal/cli"
	"github.com/cellshift/cellshift/pipeline"
	"github.com/cellshift/cellshift/trace"
)

// This file has the flags of the CellShift paper's own program, so that its users' commands run unchanged. The help hides them.

const referenceFlagsHelp = `

The flags of the CellShift paper's own program work too: see gtt23.md in the manual.`

func addHiddenFlags(cmd *cobra.Command, flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	cmd.Flags().AddFlagSet(flags)
}

// addAlias adds a hidden flag that sets the flag named target.
func addAlias(cmd *cobra.Command, name, shorthand, target string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	original := cmd.Flag(target)
	flags.FuncP(name, shorthand, original.Usage, func(value string) error {
		original.Changed = true
		return original.Value.Set(value)
	})
	addHiddenFlags(cmd, flags)
	cli.DeclareFlags(cmd, cli.GetFlagRole(original), name)
}

// addTuningFlags adds the flags that tune only that program, and have no effect here.
func addTuningFlags(cmd *cobra.Command, sliceFlag string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.BoolP("compress", "c", false, "no effect; the output is always compressed")
	flags.UintP(sliceFlag, "r", 0, "no effect")
	addHiddenFlags(cmd, flags)
	cmd.Long += referenceFlagsHelp
}

// addReferenceShiftFlags adds the flags that move and morph share in that program.
func addReferenceShiftFlags(cmd *cobra.Command, filter *pipeline.Filter) {
	addTuningFlags(cmd, "read-slice-len")
	addAlias(cmd, "min-length", "m", "min-cells")
	addAlias(cmd, "destination", "d", "position")

	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.FuncP("source", "s", "where the input was observed", func(position string) error {
		if !strings.EqualFold(position, trace.Exit.String()) {
			return errors.New("only exit traces can be shifted, since the RTT estimates need the exit's view of a circuit")
		}
		return nil
	})
	var timeValues []uint32
	flags.FuncP("time-vals", "v", "read only traces of these days or weeks", func(list string) error {
		for word := range strings.SplitSeq(list, ",") {
			value, err := strconv.ParseUint(strings.TrimSpace(word), 10, 16)
			if err != nil {
				return fmt.Errorf("%q is not an integer from 0 to 65535; write a list like 2,3,4", word)
			}
			timeValues = append(timeValues, uint32(value))
		}
		return nil
	})
	unit := "week"
	flags.VarP(choice{&unit, []string{"day", "week"}}, "time-unit", "u", "the unit of --time-vals")
	addHiddenFlags(cmd, flags)

	beforeRun(cmd, func([]string) error {
		if timeValues != nil && filter.Days != nil {
			return cli.Usagef("--time-vals and --days both select days; give only one of them")
		}
		for _, value := range timeValues {
			days := [2]uint32{value, value}
			if unit == "week" && value > 0 {
				days = [2]uint32{7*value - 6, 7 * value}
			}
			filter.Days = append(filter.Days, days)
		}
		return nil
	})
}
