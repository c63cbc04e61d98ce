package main

import "fmt"

// A scale says how much is recorded, and how hard the classifiers work. Loads are for each site or keyword.
type scale struct {
	Name                               string
	Sites, EntryLoads, ExitLoads       int
	Keywords, KeywordLoads, Background int
	FirefoxKeywords, FirefoxLoads      int
	Trees, Folds                       int
	Factors                            []int // of augmentation, in Figure 4; they include usualFactor
	Passes                             int   // over each load, in a training on augmented traces; each factor divides it
	KeywordCounts                      []int // in the keyword paper's Figure 4; the last is Keywords

	// network returns the SPEC for a network's name, with so many epochs, or its recipe's if that is 0.
	network func(name string, epochs int) string
}

// usualFactor is how many training traces the paper makes of each exit trace.
const usualFactor = 4

var full = scale{
	Name:  "full",
	Sites: 20, EntryLoads: 40, ExitLoads: 40,
	Keywords: 30, KeywordLoads: 20, Background: 300,
	FirefoxKeywords: 8, FirefoxLoads: 10,
	Trees: 300, Folds: 5,
	Factors: []int{1, 2, usualFactor, 8}, Passes: 24, KeywordCounts: []int{5, 15, 30},
	network: func(name string, epochs int) string {
		if epochs == 0 {
			return name
		}
		return fmt.Sprint(name, ":epochs=", epochs)
	},
}

var small = scale{
	Name:  "small",
	Sites: 3, EntryLoads: 3, ExitLoads: 3,
	Keywords: 3, KeywordLoads: 4, Background: 8,
	FirefoxKeywords: 2, FirefoxLoads: 2,
	Trees: 10, Folds: 2,
	Factors: []int{1, usualFactor, 8}, Passes: 8, KeywordCounts: []int{2, 3},
	network: func(name string, _ int) string { return name + ":epochs=1" },
}
