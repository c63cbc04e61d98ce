// Package relay holds the commands that a relay needs. Both programs have them,
// so they must not import pipeline, eval or lab.
package relay

import (
	"github.com/spf13/cobra"
)

// Commands returns the commands in the order that the help lists them.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		runCommand(),
		setupCommand(),
		upkeepCommand(),
		doctorCommand(),
		statusCommand(),
		buildTorCommand(),
		studyCommand(),
	}
}
