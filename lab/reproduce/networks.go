package main

import "slices"

// A network is one of the CellShift paper's classifiers.
type network struct {
	name, title string
	printed     string // its row of Table II
	timed       bool   // it uses times, which NetAugment doesn't define
}

// The networks of Table III.
var (
	df     = network{"df", "DF", "88, 81, 92", false}
	tikTok = network{"tiktok", "Tik-Tok", "87, 73, 91", true}
	rf     = network{"rf", "RF", "56, 52, 61", true}
)

var tenNetworks = []network{
	{"awf", "AWF", "78, 59, 79", false},
	df,
	tikTok,
	{"varcnn", "Var-CNN", "89, 83, 92", true},
	{"tf", "TF", "90, 85, 93", false},
	{"bapm", "BAPM", "86, 77, 89", false},
	{"ares", "ARES", "32, 25, 36", true},
	rf,
	{"netclr", "NetCLR", "90, 88, 94", false},
	{"tmwf", "TMWF", "83, 70, 90", false},
}

func isNetwork(name string) bool {
	return slices.ContainsFunc(tenNetworks, func(n network) bool { return n.name == name })
}

// train trains a network once, and returns its result on each test set.
func (r *runner) train(n network, on string, tests ...string) []result {
	return r.trainFor(0, n, on, tests...)
}

// trainFor is train with so many epochs.
func (r *runner) trainFor(epochs int, n network, on string, tests ...string) []result {
	return r.compare(trial{name: n.name, spec: r.network(n.name, epochs), train: on, tests: tests})
}
