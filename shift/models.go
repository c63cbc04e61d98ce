package shift

import (
	"fmt"
	"strings"

	"github.com/cellshift/cellshift/trace"
)

// models is the table of models. Flags, their help and the daemon's config follow from it.
var models = []*model{&paper, &refined}

// A model is a view of what a circuit does to its cells.
type model struct {
	name string // at most 16 bytes, which is the room that a GTT23 file has for it
	help string // a phrase for the help of a flag

	// shift appends the shifted cells to dst, which has room for extraCells more than there are.
	// toServer lists the indexes of the client's cells.
	shift      func(s *Shifter, dst, cells []trace.Cell, toServer []int32, d delays) []trace.Cell
	extraCells int
	// lastResort, if set, estimates the RTT of a trace in which the paper finds none.
	lastResort func(cells []trace.Cell) (Estimate, bool)
	// skipsOptimisticData takes no estimate from CONNECTED after optimistic data, when that would include the server's own delay.
	skipsOptimisticData bool
}

// Models lists the names of the models.
var Models = modelNames()

func modelNames() (names []string) {
	for _, m := range models {
		names = append(names, m.name)
	}
	return names
}

// findModel returns the model of that name, or else the default. The empty name is the default's.
func findModel(name string) (m *model, known bool) {
	for _, m := range models {
		if m.name == name {
			return m, true
		}
	}
	return &paper, name == ""
}

// CheckModel reports whether name is one of Models.
func CheckModel(name string) error {
	if m, _ := findModel(name); m.name != name {
		return fmt.Errorf("unknown model %q; use %s", name, strings.Join(Models, " or "))
	}
	return nil
}

// ModelHelp describes each of Models in a phrase.
func ModelHelp() string {
	var phrases []string
	for _, m := range models {
		phrases = append(phrases, m.name+" "+m.help)
	}
	return strings.Join(phrases, "; ")
}
