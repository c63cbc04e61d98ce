package classify

import (
	"context"
	"fmt"
	"slices"

	"github.com/cellshift/cellshift/internal/setting"
)

// An Attack is a classifier with the features that it takes unless others are named.
type Attack struct {
	Classifier Classifier
	Set        string // as features.ParseSet reads it
	KeywordSet string // for the second of two stages, if that differs
	FirstSet   string // for the first of two stages, if that isn't CUMUL

	// Deep is set for a neural network or a researcher's own model. Only those
	// use a validation set, and their features are kept on disk.
	Deep     bool
	Channels int // if more than 1, a row must be so many sequences of one length
	// Check, unless it is nil, reports what the machine lacks. It is called before the inputs are read.
	Check func(context.Context) error
}

// CheckChannels refuses a set that a network would cut into sequences at the wrong places. 0 channels are an unknown number.
func (a Attack) CheckChannels(set string, channels int) error {
	if a.Channels > 1 && channels > 0 && channels != a.Channels {
		return fmt.Errorf("this network takes %d sequences of one length, such as the set %s, and %s has %d",
			a.Channels, a.Set, set, channels)
	}
	return nil
}

// Table lists the classifiers. Table().Choose("kfp:trees=100") makes one from text.
func Table() setting.Table[Attack] {
	return slices.Concat([]entry{svmEntry, knnEntry, kfpEntry, nearestEntry}, networkEntries, []entry{execEntry})
}

type entry = setting.Entry[Attack]
