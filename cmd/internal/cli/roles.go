package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A Role says how a command's job treats an argument or a flag's value. Inputs are recorded
// in the provenance, no output replaces them, and a private one makes the outputs private.
type Role string

// The roles. An undeclared argument or flag is treated as a Value.
const (
	Value      Role = "value"      // recorded as typed
	Traces     Role = "traces"     // an input of traces, captures or features
	File       Role = "file"       // any other input
	Secret     Role = "secret"     // an input whose name is withheld, in case the secret itself was typed there
	Output     Role = "output"     // an output, whose name is not recorded
	Unrecorded Role = "unrecorded" // a flag that changes no result
)

const roleAnnotation = "cellshift.role"

// DeclareArgs gives cmd's arguments their roles, in order. The last also applies to any further arguments.
func DeclareArgs(cmd *cobra.Command, roles ...Role) {
	if cmd.Annotations == nil {
		cmd.Annotations = map[string]string{}
	}
	cmd.Annotations[roleAnnotation] = ""
	for _, role := range roles {
		cmd.Annotations[roleAnnotation] += string(role) + " "
	}
}

// DeclareFlags gives a role to flags that cmd already has.
func DeclareFlags(cmd *cobra.Command, role Role, names ...string) {
	for _, name := range names {
		flag := cmd.Flag(name)
		if flag == nil {
			continue // a test finds the flag that is then undeclared
		}
		if flag.Annotations == nil {
			flag.Annotations = map[string][]string{}
		}
		flag.Annotations[roleAnnotation] = []string{string(role)}
	}
}

// GetArgRole returns the role of the argument at index, or "" if cmd has declared none.
func GetArgRole(cmd *cobra.Command, index int) Role {
	roles := strings.Fields(cmd.Annotations[roleAnnotation])
	if len(roles) == 0 {
		return ""
	}
	return Role(roles[min(index, len(roles)-1)])
}

// GetFlagRole returns the role of a flag, or "" if none is declared.
func GetFlagRole(flag *pflag.Flag) Role {
	return Role(strings.Join(flag.Annotations[roleAnnotation], ""))
}
