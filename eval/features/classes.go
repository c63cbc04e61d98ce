package features

import (
	"maps"
	"slices"
	"strconv"

	"github.com/cellshift/cellshift/trace"
)

// background is the class number of the rows with no label.
const background = -1

// Classes gives labels the numbers that libsvm text and an npz file's y need.
// Any other label is background.
type Classes map[string]int64

// ListedClasses numbers labels from 0 in the order given. An empty one keeps its place, but is background.
func ListedClasses(labels []string) Classes {
	classes := Classes{}
	for i, label := range labels {
		if _, listed := classes[label]; !listed && label != "" {
			classes[label] = int64(i)
		}
	}
	return classes
}

// ownClasses numbers one file's labels. If all are numbers they keep their
// values, which no other file can disagree with. Otherwise they count from 0 in order.
func ownClasses(labels map[string]int) (classes Classes, universal bool) {
	classes = Classes{}
	for label := range labels {
		if label == "" {
			continue
		}
		n, err := strconv.ParseUint(label, 10, 31)
		if err != nil || strconv.FormatUint(n, 10) != label {
			return ListedClasses(slices.SortedFunc(maps.Keys(labels), trace.CompareLabels)), false
		}
		classes[label] = int64(n)
	}
	return classes, true
}

// Numbering returns the class numbers that t has, or would be written with.
func (t *Table) Numbering() Classes {
	if t.Classes != nil {
		return t.Classes
	}
	labels := map[string]int{}
	for _, in := range t.Instances {
		labels[in.Label]++
	}
	classes, _ := ownClasses(labels)
	return classes
}

func (c Classes) of(label string) int64 {
	if number, known := c[label]; known {
		return number
	}
	return background
}

// Differing lists in order the labels that c and other both number, but not alike.
func (c Classes) Differing(other Classes) (labels []string) {
	for label, number := range c {
		if targetOrder, known := other[label]; known && targetOrder != number {
			labels = append(labels, label)
		}
	}
	slices.SortFunc(labels, trace.CompareLabels)
	return labels
}

// storedClasses returns the numbering that a file's rows have, given each one's class
// as classLabel formats it. It is nil unless labels and whole numbers pair off,
// which they don't in files that were joined.
func storedClasses(instances []Instance, classTexts []string) Classes {
	classes, labels := Classes{}, map[int64]string{}
	for i, class := range classTexts {
		label := instances[i].Label
		if class == "" {
			continue
		}
		number, err := strconv.ParseInt(class, 10, 64)
		if err != nil || number < 0 || label == "" {
			return nil
		}
		if earlier, known := classes[label]; known && earlier != number {
			return nil
		}
		if other, taken := labels[number]; taken && other != label {
			return nil
		}
		classes[label], labels[number] = number, label
	}
	if len(classes) == 0 {
		return nil
	}
	return classes
}

// classLabel returns the label of a row that has only a class number.
func classLabel(text string) (label string, isNumber bool) {
	class, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return text, false
	case class == background:
		return "", true
	}
	return strconv.FormatFloat(class, 'f', -1, 64), true
}
