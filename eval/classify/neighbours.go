package classify

import (
	"math"
	"slices"
)

// A ranked is a row with the value that it is sorted by.
type ranked struct {
	value float32
	row   int
}

// nearest keeps the rows at the least distance, in order. Of equals it keeps
// those offered first.
type nearest struct {
	size int
	rows []ranked
}

func newNearest(size int) nearest { return nearest{size, make([]ranked, 0, size)} }

func (n *nearest) offer(distance float32, row int) {
	if len(n.rows) < n.size || distance < n.rows[n.size-1].value {
		n.insert(ranked{distance, row})
	}
}

// reach returns the distance of the k-th nearest row, past which none can be among the k nearest.
func (n *nearest) reach(k int) float32 {
	if len(n.rows) < k {
		return math.MaxFloat32
	}
	return n.rows[k-1].value
}

func (n *nearest) insert(r ranked) {
	i := len(n.rows)
	for i > 0 && n.rows[i-1].value > r.value {
		i--
	}
	n.rows = slices.Insert(n.rows[:min(len(n.rows), n.size-1)], i, r)
}

// A knnVoter predicts by the k nearest training rows.
type knnVoter struct {
	k     int
	class []int
	open  bool    // some rows are background
	boost float64 // what a monitored row's vote counts

	votes  []float64 // by class
	voters []int     // the classes that have votes, in the order of their first rows
}

func newKNNVoter(k int, class []int, boost float64) *knnVoter {
	votes := make([]float64, slices.Max(class)+1)
	return &knnVoter{k: k, class: class, open: slices.Contains(class, Background), boost: boost, votes: votes}
}

// side tells apart the rows that a score may compare: monitored and background, or else each class.
func (j *knnVoter) side(row int) int {
	if j.open {
		return oneIf(j.class[row] != Background)
	}
	return j.class[row]
}

// decide returns the class on which the k nearest rows agree, or else Background.
func (j *knnVoter) decide(distances []float32) Guess {
	near := nearest{size: j.k}
	for row, d := range distances {
		near.offer(d, row)
	}
	edge := near.rows[len(near.rows)-1].value
	nearer := slices.IndexFunc(near.rows, func(r ranked) bool { return r.value == edge })

	predicted, agreed := j.allocateTies(len(near.rows)-nearer, distances, edge)
	side := predicted
	if nearer > 0 {
		side = j.class[near.rows[0].row]
	}
	for _, r := range near.rows[:nearer] {
		agreed = agreed && j.class[r.row] == predicted
	}
	if !agreed {
		predicted = Background
	}
	return Guess{predicted, j.score(distances, side), 1 + int32(near.rows[0].row)}
}

// allocateTies gives the last of the k positions to the classes of all rows at the distance edge, in
// proportion to their votes (D'Hondt's method). It returns the class with most
// votes, and whether that takes all of them.
func (j *knnVoter) allocateTies(voteCount int, distances []float32, edge float32) (winner int, all bool) {
	j.voters = j.voters[:0]
	for row, d := range distances {
		if d != edge {
			continue
		}
		class := j.class[row]
		if j.votes[class] == 0 {
			j.voters = append(j.voters, class)
		}
		if class == Background {
			j.votes[class]++
		} else {
			j.votes[class] += j.boost
		}
	}
	var most, second float64
	for _, class := range j.voters {
		votes := j.votes[class]
		if votes > most {
			winner, most, second = class, votes, most
		} else {
			second = max(second, votes)
		}
		j.votes[class] = 0
	}
	return winner, voteCount == 1 || most/float64(voteCount) > second
}

// score compares the nearest rows of the two sides that it is about, and lies
// between -1 and 1. The sides are monitored and background, or else side and the rest.
func (j *knnVoter) score(distances []float32, side int) float32 {
	if j.open {
		side = Background
	}
	inside, outside := float32(math.MaxFloat32), float32(math.MaxFloat32)
	for row, d := range distances {
		if d < inside && j.class[row] == side {
			inside = d
		}
		if d < outside && j.class[row] != side {
			outside = d
		}
	}
	if inside == outside {
		return 0
	}
	score := (outside - inside) / (outside + inside)
	if j.open {
		return -score
	}
	return score
}
