package shift

import (
	"cmp"
	"math"
	"slices"

	"github.com/cellshift/cellshift/trace"
)

// maxProfiles is the size of a Pool's sample of congestion profiles.
const maxProfiles = 1 << 16

// A Pool holds the paths of a data set, for TraceMorph to draw from: every
// propagation delay, and a uniform sample of the congestion profiles. What it
// holds doesn't depend on the order of the traces. The zero Pool is empty.
type Pool struct {
	// Four bytes a delay keep millions of traces small; long has those past 71 minutes.
	short []uint32
	long  []int64

	profiles []profile
	cutoff   uint64 // once the sample is full, no higher rank enters it
	sealed   bool
}

// A profile is in the sample if its rank, a hash, is among the lowest.
type profile struct {
	rank       uint64
	congestion []Estimate
	cellCount  int
}

// A Sample is what a Pool takes of one trace.
type Sample struct {
	prop int64
	profile
}

// Sample measures t's path. It can run on many cores while one goroutine adds
// the results to a Pool.
func (s *Shifter) Sample(t *trace.Trace) (Sample, error) {
	if err := CheckSource(t); err != nil {
		return Sample{}, err
	}
	rtts := s.RoundTripTimes(t)
	if len(rtts) == 0 {
		return Sample{}, ErrNoRTT
	}
	_, rank := Derive(t, "pool", 0, 0)
	return Sample{PropDelay(rtts), profile{rank, Congestion(make([]Estimate, 0, len(rtts)), rtts), len(t.Cells)}}, nil
}

// Add adds a trace's path. It must not follow Seal.
func (p *Pool) Add(s Sample) {
	if s.prop <= math.MaxUint32 {
		p.short = append(p.short, uint32(s.prop))
	} else {
		p.long = append(p.long, s.prop)
	}
	if p.cutoff == 0 || s.rank < p.cutoff {
		p.profiles = append(p.profiles, s.profile)
		if len(p.profiles) == 2*maxProfiles {
			p.trim()
		}
	}
}

func (p *Pool) trim() {
	slices.SortStableFunc(p.profiles, func(a, b profile) int { return cmp.Compare(a.rank, b.rank) })
	if len(p.profiles) > maxProfiles {
		p.cutoff = p.profiles[maxProfiles].rank
		p.profiles = slices.Delete(p.profiles, maxProfiles, len(p.profiles))
	}
}

// Len returns the number of paths added.
func (p *Pool) Len() int { return len(p.short) + len(p.long) }

// Seal readies the pool for Morph, after which it is safe for concurrent use.
func (p *Pool) Seal() {
	slices.Sort(p.short)
	slices.Sort(p.long)
	p.trim()
	p.sealed = true
}

// path returns the path of copy k of n, for k from 1, with the profile that draw selects.
func (p *Pool) path(k, n int, draw uint64) Path {
	profile := p.profiles[draw%uint64(len(p.profiles))]
	path := Path{Congestion: profile.congestion, Period: profile.cellCount}
	if i := delayIndex(k, n, p.Len()); i < len(p.short) {
		path.Prop = int64(p.short[i])
	} else {
		path.Prop = p.long[i-len(p.short)]
	}
	return path
}

// delayIndex returns the index in the sorted delays for copy k of n. Every delay is used in turn as many times as
// the n-1 copies allow, and the remaining copies take evenly spaced delays.
func delayIndex(k, n, delayCount int) int {
	remainder := (n - 1) % delayCount
	inTurn := n - 1 - remainder
	if k <= inTurn {
		return (k - 1) % delayCount
	}
	return delayCount / (remainder + 1) * (k - inTurn)
}
