package experiment

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/cellshift/cellshift/eval/classify"
)

func TestAClassifierThatDoesNotScaleSaysSoBeforeItTrains(t *testing.T) {
	for _, setting := range []string{Closed, Natural} {
		for trees, cautioned := range map[int]bool{10: false, 1 << 40: true} {
			ctx, cancel := context.WithCancel(t.Context())
			var said []string
			e := &Experiment{Classifier: &classify.KFP{K: 1, Trees: trees}, Setting: setting, Folds: 2, Sites: 2, MinTests: 1}
			e.Log = func(text string) {
				said = append(said, text)
				cancel()
			}
			_, err := e.Run(ctx, Data{Table: table(40, "a", "b")}, nil)
			cancel()
			named := slices.ContainsFunc(said, func(text string) bool { return strings.Contains(text, "classifier nearest") })
			if named != cautioned || (err != nil) != cautioned {
				t.Errorf("%s with %d trees said %q, and ended with %v", setting, trees, said, err)
			}
		}
	}
}
