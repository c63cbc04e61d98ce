package dataset

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// shuffle puts a pool in the seed's order, with each group together. The order
// comes from ids, so that adding a label changes nothing for the others.
func (p *Plan) shuffle(pool []uint32) {
	type sampleOrder struct {
		group, own uint64
		entry      uint32
	}
	entries, orders := p.entries, make([]sampleOrder, len(pool))
	rank := func(i uint32) uint64 {
		var rng rand.PCG
		rng.Seed(p.opt.Seed, uint64(entries[i].id))
		return rng.Uint64()
	}
	for n, i := range pool {
		orders[n] = sampleOrder{rank(entries[i].group), rank(i), i}
	}
	slices.SortFunc(orders, func(a, b sampleOrder) int {
		// Two groups get one rank if their data sets named them alike.
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(entries[a.entry].group, entries[b.entry].group),
			cmp.Compare(a.own, b.own), cmp.Compare(a.entry, b.entry))
	})
	for n := range pool {
		pool[n] = orders[n].entry
	}
}

// groupBackground shuffles the background with the visits to each site as one
// group, since an open world is tested on sites that training never saw. A
// split by day leaves them where their days put them.
func (p *Plan) groupBackground(pool []uint32) {
	if p.byDay() {
		return
	}
	var links []groupLink
	for _, i := range pool {
		site := p.entries[i].host
		if label := p.index.labels[p.entries[i].label]; label != "" {
			site = siteKey(label)
		}
		if site != 0 {
			links = append(links, groupLink{site, i})
		}
	}
	if len(links) > 0 {
		p.entries = slices.Clone(p.entries)
		join(p.entries, links)
	}
	p.shuffle(pool)
}

// groups cuts a shuffled pool into its groups.
func (p *Plan) groups(pool []uint32) (groups [][]uint32) {
	for start, i := 0, 1; i <= len(pool); i++ {
		if i == len(pool) || p.entries[pool[i]].group != p.entries[pool[start]].group {
			groups, start = append(groups, pool[start:i]), i
		}
	}
	return groups
}

// stratify assigns the groups of a shuffled pool to the parts, each to the one
// that is furthest below its fraction. assignedParts holds the part of each group that
// has one already, through a trace with another label.
func (p *Plan) stratify(pool []uint32, assignedParts []int8, counts []int) {
	var total float64
	for _, part := range p.opt.Parts {
		total += part.Fraction
	}
	groups := p.groups(pool)
	for n, group := range groups {
		part := &assignedParts[p.entries[group[0]].group]
		if *part == none {
			empty := 0
			for _, count := range counts {
				empty += 1 - min(count, 1)
			}
			// The last groups go to the parts that have none of this label.
			onlyEmpty, maxDeficit := empty >= len(groups)-n, 0.0
			for i, count := range counts {
				lack := p.opt.Parts[i].Fraction/total*float64(len(pool)) - float64(count)
				if (count == 0 || !onlyEmpty) && (*part == none || lack > maxDeficit) {
					*part, maxDeficit = int8(i), lack
				}
			}
		}
		counts[*part] += len(group)
		for _, i := range group {
			p.part[i] = *part
		}
	}
}
