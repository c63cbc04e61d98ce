package experiment

// This file makes all sets hold the same features in the same order.

import (
	"slices"

	"github.com/cellshift/cellshift/eval/classify"
)

// sameColumns matches the columns of the other sets with those of train, by name where both
// have names. A classical attack then takes them in an order that no file chose, since
// its random tie-breaks go by the order. To any other the order may mean something, and stays train's.
func (e *Experiment) sameColumns(train Data, valid *Data, tests []Data) (Data, *Data, []Data, error) {
	tests = slices.Clone(tests)
	var others []*Data
	for i := range tests {
		others = append(others, &tests[i])
	}
	if valid != nil {
		valid = new(*valid)
		others = append(others, valid)
	}

	for _, other := range others {
		other.Table = other.Aligned(train.Names)
	}
	if err := e.matchAll(train, valid, tests); err != nil {
		return Data{}, nil, nil, err
	}
	if classify.IsClassical(e.Classifier) {
		order := train.NameOrder()
		for _, data := range append(others, &train) {
			data.Table = data.Reordered(order)
		}
	}
	return train, valid, tests, nil
}
