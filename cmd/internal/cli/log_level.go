package cli

import (
	"errors"
	"log/slog"
	"math"
	"strings"

	"github.com/spf13/cobra"
)

// logLevel is the lowest level of what is printed to standard error. Progress and a summary have the level
// info, and a summary that counts anything left out has the level warn. A command's failure is always printed.
var logLevel = slog.LevelInfo

// addLogLevelFlag adds the flag of the CellShift paper's own program.
func addLogLevelFlag(root *cobra.Command) {
	root.PersistentFlags().FuncP("log-level", "l", "the lowest level of message to print", func(name string) error {
		if strings.EqualFold(name, "off") {
			logLevel = math.MaxInt
		} else if logLevel.UnmarshalText([]byte(name)) != nil {
			return errors.New("use one of debug, info, warn, error, off")
		}
		return nil
	})
	root.PersistentFlags().Lookup("log-level").Hidden = true
	DeclareFlags(root, Unrecorded, "log-level")
}
