package classify

// This file has the classifiers that another program trains: the ten neural
// networks of the CellShift paper, and a researcher's own model.

import (
	"context"

	"github.com/cellshift/cellshift/eval/internal/deep"
	"github.com/cellshift/cellshift/internal/setting"
)

var networkEntries = []entry{
	networkEntry("df", "directions", 1, "Deep Fingerprinting, a convolutional network on directions"),
	networkEntry("tiktok", "timing", 1, "Tik-Tok, which is DF on directions with their times"),
	networkEntry("rf", "TAM", 2, "Robust Fingerprinting, on counts of cells in time slots; strong against padding"),
	networkEntry("varcnn", "directions+gaps", 2, "Var-CNN, a dilated residual network each for directions and gaps"),
	networkEntry("awf", "directions:3000", 1, "Automated Website Fingerprinting, a small convolutional network"),
	networkEntry("tf", "directions", 1, "Triplet Fingerprinting, the nearest neighbours in a learnt embedding"),
	networkEntry("bapm", "directions:8500", 1, "BAPM, small convolutions and attention"),
	networkEntry("ares", "MTAF", 8, "ARES, a transformer on cells and bursts in time slots"),
	networkEntry("netclr", "directions", 1, "NetCLR, which is pre-trained on NetAugment's views"),
	networkEntry("tmwf", "directions:30720", 1, "TMWF, DF's convolutions and a transformer"),
}

const mostEpochs = 100_000

func networkEntry(name, set string, channels int, help string) entry {
	return entry{Name: name, Help: help, New: func() (Attack, []setting.Setting) {
		network := &deep.Network{Name: name, Channels: channels, Recipe: deep.Fast}
		o := &externalClassifier{find: network.Program}
		return Attack{Classifier: o, Set: set, FirstSet: set, Channels: channels, Deep: true, Check: o.check}, []setting.Setting{
			{
				Name: "recipe", Help: "train by the recipe `NAME`: fast, which is sized to the data, or published, which is WFlib's",
				Value: setting.Text(&network.Recipe, deep.Fast, deep.Published),
			},
			{Name: "epochs", Help: "train for `N` epochs, in place of the recipe's", Value: setting.Count(&network.Epochs, mostEpochs)},
			{
				Name: "python", Help: "run PyTorch in `ENV`: the path of a Python, or of its environment (default python3)",
				Value: setting.Text(&network.Python),
			},
			o.resumeSetting(),
		}
	}}
}

var execEntry = entry{
	Name:     "exec",
	Help:     "your own model; see docs/classifier-protocol.md",
	Argument: "program",
	New: func() (Attack, []setting.Setting) {
		var path string
		o := &externalClassifier{find: func(context.Context) (*deep.Program, error) { return deep.External(path) }}
		return Attack{Classifier: o, Set: "directions", FirstSet: "directions", Deep: true, Check: o.check}, []setting.Setting{
			{Name: "program", Help: "the `PROGRAM` to run", Value: setting.Text(&path)},
			o.resumeSetting(),
		}
	},
}
