package features

// This file takes the order of a file's columns out of a result.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/trace"
)

// A ColumnOrder lists a table's columns in a new order. Nil leaves them as they are.
type ColumnOrder []int

// NameOrder returns an order that depends only on the columns' names: those of the named
// sets first, each in its own order, then the others by name, with f2 before f10.
func (t *Table) NameOrder() ColumnOrder { return nameOrder(t.Names) }

func nameOrder(names []string) (order ColumnOrder) {
	// Aggr4's parts lead, so that the paper's aggregates are in this order already.
	_, aggr4 := lookUp("Aggr4")
	leading := slices.Concat(aggr4, kinds)
	ranks := map[string]int{} // any other stem has 0, and follows
	for i, k := range slices.Backward(leading) {
		ranks[strings.ToLower(k.name)+"_"] = i - len(leading)
	}

	type key struct {
		rank         int
		stem, number string
	}
	keys := make([]key, len(names))
	for i, name := range names {
		name = strings.ToLower(name)
		stem := strings.TrimRight(name, "0123456789")
		keys[i] = key{ranks[stem], stem, name[len(stem):]}
		order = append(order, i)
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := keys[i], keys[j]
		return cmp.Or(a.rank-b.rank, strings.Compare(a.stem, b.stem), trace.CompareLabels(a.number, b.number),
			strings.Compare(names[i], names[j]))
	})
	return order
}

// Reordered returns t if its columns are in that order, and otherwise a copy in which they are.
func (t *Table) Reordered(order ColumnOrder) *Table {
	if slices.IsSorted(order) {
		return t
	}
	moved := *t
	moved.Names, moved.Values, moved.disk = pick(t.Names, order), make([]float32, len(t.Values)), nil
	for i := range t.Instances {
		from, to := t.Row(i), moved.Row(i)
		for j, column := range order {
			to[j] = from[column]
		}
	}
	return &moved
}

func pick(names []string, order ColumnOrder) (picked []string) {
	if names == nil {
		return nil
	}
	for _, column := range order {
		picked = append(picked, names[column])
	}
	return picked
}

// Aligned returns t with its columns in the order of names, if it has just those in any letter case, and otherwise t.
func (t *Table) Aligned(names []string) *Table {
	if len(names) != len(t.Names) || slices.Equal(names, t.Names) {
		return t
	}
	targetOrder, order := nameOrder(names), make(ColumnOrder, len(names))
	for i, column := range t.NameOrder() {
		if !strings.EqualFold(t.Names[column], names[targetOrder[i]]) {
			return t
		}
		order[targetOrder[i]] = column
	}
	return t.Reordered(order)
}

// unscrambled puts the columns of named sets back in order, since a network reads them as a
// sequence. Sorting a data frame's columns is enough to put directions_10 before directions_2.
func (t *Table) unscrambled() *Table {
	if t.Names == nil || isNamedSet(t.Names) {
		return t
	}
	order := t.NameOrder()
	if !isNamedSet(pick(t.Names, order)) {
		return t
	}
	return t.Reordered(order)
}

// isNamedSet reports whether columns are those of a Set, in its order.
func isNamedSet(columns []string) bool {
	set, err := ParseSet(formatSetName(columns))
	return err == nil && slices.EqualFunc(columns, set.Columns(), strings.EqualFold)
}
