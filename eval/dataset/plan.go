package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cellshift/cellshift/eval/internal/ids"
	"github.com/cellshift/cellshift/trace"
)

// What a Plan notes.
const (
	NoteUnpaired   = "traces left out for having no pair"
	NoteOtherDays  = "traces left out for being in no part's days"
	NoteStraddling = "traces left out for having a member of their group in an earlier part's days"
	NoteShort      = "short outliers left out"
	NoteRare       = "traces left out with their label, for its having too few"
	NoteNotTop     = "traces left out with their label, for its not being among the top"
	NoteUnlabelled = "background traces left out"
	NoteBalance    = "traces left out to balance"
	NoteBackground = "traces made background"
)

// Options says what to keep and how to split it. The steps are in this order.
type Options struct {
	Pair      *TraceIndex // keep only the ids that this set has too
	DropShort bool        // drop what has under 25 cells, or is a short outlier for its label
	// PerLabel keeps that many traces of each label, and drops the labels with
	// fewer. In a split by day it holds for each part.
	PerLabel  int
	EveryPart bool // drop the labels that can't be in every part
	Top       int  // keep the commonest labels; in a split by day, the first part's
	Balance   bool // PerLabel, with as many as the rarest label has
	OpenWorld bool // keep the traces of the labels dropped, as background
	Parts     []Part
	Seed      uint64
}

// A Plan says which part each trace goes to.
type Plan struct {
	// Labels is the numbering of the classes, for all parts.
	Labels []string
	// Counts says how many traces each part has of each of Labels.
	Counts [][]int

	index      *TraceIndex
	entries    []entry // the index's, with each background site as one group
	opt        Options
	notes      *trace.Notes
	part       []int8 // of each entry; none if it is left out
	background []bool // of each of the index's labels
}

const none = -1

// A class is a label's entries: a list for each part in a split by day, else one list.
type class struct {
	label uint32
	pools [][]uint32
}

func (c class) size() (n int) {
	for _, pool := range c.pools {
		n += len(pool)
	}
	return n
}

func (p *Plan) byDay() bool { return p.opt.Parts[0].Days != nil }

// Plan chooses the traces. The same traces, options and seed give the same plan.
func (c *TraceIndex) Plan(opt Options, notes *trace.Notes) (*Plan, error) {
	notes.Add(ids.NoteRepeated, c.repeatCount)
	if slices.Equal(c.labels, []string{""}) {
		return nil, fmt.Errorf("no trace has a label; %w", ids.ErrLabelHint)
	}
	if err := CheckParts(opt.Parts); err != nil {
		return nil, err
	}
	p := &Plan{
		index: c, entries: c.entries, opt: opt, notes: notes,
		part: slices.Repeat([]int8{none}, c.Len()), background: make([]bool, len(c.labels)),
	}
	classes, err := p.classes()
	if err != nil {
		return nil, err
	}
	classes, background := p.choose(classes)
	p.balance(classes)
	if background.size() > 0 {
		p.groupBackground(background.pools[0])
		classes = append(classes, background)
	}
	groups := slices.Repeat([]int8{none}, c.Len())
	p.Counts = make([][]int, len(opt.Parts))
	for _, class := range classes {
		counts := make([]int, len(opt.Parts))
		for i, pool := range class.pools {
			if !p.byDay() {
				p.stratify(pool, groups, counts)
				continue
			}
			for _, e := range pool {
				p.part[e] = int8(i)
			}
			counts[i] = len(pool)
		}
		p.Labels = append(p.Labels, p.label(class.label))
		for i, n := range counts {
			p.Counts[i] = append(p.Counts[i], n)
		}
	}
	return p, p.checkFilled()
}

func (p *Plan) label(i uint32) string {
	if p.background[i] {
		return ""
	}
	return p.index.labels[i]
}

func (p *Plan) checkFilled() error {
	for i, counts := range p.Counts {
		if slices.ContainsFunc(counts, func(n int) bool { return n > 0 }) {
			continue
		}
		why := append([]string{fmt.Sprintf("traces read: %d", p.index.Len())}, p.notes.Lines()...)
		if p.byDay() && p.index.Len() > 0 {
			byDay := func(a, b entry) int { return cmp.Compare(a.day, b.day) }
			why = append(why, fmt.Sprintf("the input has days %d to %d", slices.MinFunc(p.index.entries, byDay).day,
				slices.MaxFunc(p.index.entries, byDay).day))
		}
		return fmt.Errorf("part %s would be empty (%s)", p.opt.Parts[i].Name, strings.Join(why, "; "))
	}
	return nil
}

// classes gathers the entries that may be used, by label.
func (p *Plan) classes() ([]class, error) {
	c, pools := p.index, 1
	var paired map[key]uint32
	if p.opt.Pair != nil {
		_, err := c.byID()
		var other error
		if paired, other = p.opt.Pair.byID(); err != nil || other != nil {
			return nil, cmp.Or(err, other)
		}
	}
	poolOf := func(uint32) (int, string) { return 0, "" }
	if p.byDay() {
		if c.Len() > 0 && !slices.ContainsFunc(c.entries, func(e entry) bool { return e.day > 0 }) {
			return nil, errors.New("the input records no days to split by")
		}
		pools, poolOf = len(p.opt.Parts), p.dayPools()
	}
	classes := make([]class, len(c.labels))
	for i := range classes {
		classes[i] = class{uint32(i), make([][]uint32, pools)}
	}
	for i, e := range c.entries {
		pool, why := poolOf(uint32(i))
		partner, ok := paired[e.id]
		if ok && p.opt.Pair.entries[partner].origin != e.origin {
			return nil, trace.ErrNumbered
		}
		if paired != nil && !ok {
			why = NoteUnpaired
		}
		if why != "" {
			p.notes.Add(why, 1)
			continue
		}
		classes[e.label].pools[pool] = append(classes[e.label].pools[pool], uint32(i))
	}
	slices.SortFunc(classes, func(a, b class) int { return trace.CompareLabels(c.labels[a.label], c.labels[b.label]) })
	return classes, nil
}

// dayPools returns a function that gives an entry's part, or why it has none.
// A group belongs to the part of its earliest day that is in one.
func (p *Plan) dayPools() func(uint32) (int, string) {
	partOf := func(day uint32) int {
		return slices.IndexFunc(p.opt.Parts, func(part Part) bool { return part.Days.Has(day) })
	}
	earliest := slices.Repeat([]uint32{math.MaxUint32}, p.index.Len())
	for _, e := range p.index.entries {
		if partOf(e.day) != none {
			earliest[e.group] = min(earliest[e.group], e.day)
		}
	}
	return func(i uint32) (int, string) {
		e := &p.index.entries[i]
		switch part := partOf(e.day); part {
		case none:
			return none, NoteOtherDays
		case partOf(earliest[e.group]):
			return part, ""
		}
		return none, NoteStraddling
	}
}

// dropShort removes the traces of under 25 cells or, for a label, under Q1 - 1.5 IQR.
func (p *Plan) dropShort(c class) {
	var lengths []float64
	for _, i := range slices.Concat(c.pools...) {
		lengths = append(lengths, float64(p.index.entries[i].cells))
	}
	slices.Sort(lengths)
	quartile := func(k int) float64 {
		at := float64(k*(len(lengths)-1)) / 4
		low, high := lengths[int(at)], lengths[int(math.Ceil(at))]
		return low + (high-low)*(at-math.Floor(at))
	}
	minLength := 25.0
	if len(lengths) > 0 && p.index.labels[c.label] != "" {
		minLength = max(minLength, quartile(1)-1.5*(quartile(3)-quartile(1)))
	}
	for i := range c.pools {
		c.pools[i] = slices.DeleteFunc(c.pools[i], func(i uint32) bool { return float64(p.index.entries[i].cells) < minLength })
	}
	p.notes.Add(NoteShort, len(lengths)-c.size())
}

// choose decides which labels are classes, and what is background.
func (p *Plan) choose(all []class) (classes []class, background class) {
	closed := !p.opt.OpenWorld && (p.opt.Top > 0 || p.opt.PerLabel > 0 || p.opt.Balance)
	background.pools = make([][]uint32, len(p.opt.Parts))
	demote := func(c class, why string) {
		unlabelled := p.index.labels[c.label] == ""
		if unlabelled && closed || !unlabelled && !p.opt.OpenWorld {
			p.notes.Add(why, c.size())
			return
		}
		if !unlabelled {
			p.notes.Add(NoteBackground, c.size())
		}
		p.background[c.label], background.label = true, c.label
		for i, pool := range c.pools {
			background.pools[i] = append(background.pools[i], pool...)
		}
	}
	for _, c := range all {
		if p.opt.DropShort {
			p.dropShort(c)
		}
		for _, pool := range c.pools {
			p.shuffle(pool)
		}
		switch {
		case p.index.labels[c.label] == "":
			demote(c, NoteUnlabelled)
		case c.size() == 0 || slices.ContainsFunc(c.pools, p.tooFew):
			demote(c, NoteRare)
		default:
			classes = append(classes, c)
		}
	}
	if p.opt.Top > 0 && len(classes) > p.opt.Top {
		ranked, out := slices.Clone(classes), map[uint32]bool{}
		slices.SortStableFunc(ranked, func(a, b class) int { return cmp.Compare(len(b.pools[0]), len(a.pools[0])) })
		for _, c := range ranked[p.opt.Top:] {
			demote(c, NoteNotTop)
			out[c.label] = true
		}
		classes = slices.DeleteFunc(classes, func(c class) bool { return out[c.label] })
	}
	return classes, background
}

// tooFew reports whether a shuffled pool is too small for its label to stay.
func (p *Plan) tooFew(pool []uint32) bool {
	switch {
	case len(pool) < p.opt.PerLabel:
		return true
	case !p.opt.EveryPart && !p.opt.Balance:
		return false
	case p.byDay():
		return len(pool) == 0
	}
	return len(p.groups(pool[:cmp.Or(p.opt.PerLabel, len(pool))])) < len(p.opt.Parts)
}

func (p *Plan) balance(classes []class) {
	if len(classes) == 0 || p.opt.PerLabel == 0 && !p.opt.Balance {
		return
	}
	for i := range classes[0].pools {
		rarest := slices.MinFunc(classes, func(a, b class) int { return cmp.Compare(len(a.pools[i]), len(b.pools[i])) })
		n := cmp.Or(p.opt.PerLabel, len(rarest.pools[i]))
		for _, c := range classes {
			p.notes.Add(NoteBalance, len(c.pools[i])-n)
			c.pools[i] = c.pools[i][:n]
		}
	}
}
