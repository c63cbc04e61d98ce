package research

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/cellshift/cellshift/pipeline"
)

const (
	fromBeginFlag  = "from-begin"
	fromBeginUsage = "start each trace at its first request, without the circuit's set-up and idle time"
)

// A switchFlag is a boolean flag whose destination a command can replace.
type switchFlag struct{ set func(bool) }

func (s *switchFlag) String() string { return "false" }
func (s *switchFlag) Type() string   { return "bool" }

func (s *switchFlag) Set(text string) error {
	on, err := strconv.ParseBool(text)
	s.set(on)
	return err
}

// addFromBeginFlag adds --from-begin, which trims the input and is off by default.
func addFromBeginFlag(cmd *cobra.Command, f *pipeline.Filter) {
	value := &switchFlag{func(on bool) { f.FromBegin = on }}
	cmd.Flags().VarPF(value, fromBeginFlag, "", fromBeginUsage).NoOptDefVal = "true"
}

// trimInputByDefault makes every input start at its first request, unless --from-begin=false.
func (r *reading) trimInputByDefault(cmd *cobra.Command) {
	r.Filter.FromBegin = true
	flag := cmd.Flags().Lookup(fromBeginFlag)
	flag.Value, flag.DefValue, flag.Usage = &switchFlag{func(on bool) { r.Filter.FromBegin = on }}, "true", fromBeginUsage
}

// setOptionalFromBegin stores --from-begin in value, which stays nil if the flag isn't given, and leaves the input whole.
func setOptionalFromBegin(cmd *cobra.Command, value **bool, defaultText string) {
	flag := cmd.Flags().Lookup(fromBeginFlag)
	flag.Value = &switchFlag{func(on bool) { *value = &on }}
	flag.Usage += defaultText
}
