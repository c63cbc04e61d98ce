package deep

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/cellshift/cellshift/eval/internal/spill"
	"github.com/cellshift/cellshift/internal/netaugment"
	"github.com/cellshift/cellshift/trace"
)

// A viewer makes NetAugment's views of the training rows, which it reads as directions.
type viewer struct {
	rows     [][]float32
	outgoing *netaugment.Sizes // counted at the first request
}

// serve responds to a request, which is a seed and the numbers of rows.
func (v *viewer) serve(request string, to io.Writer) error {
	seed, rows, err := v.parse(request)
	if err != nil {
		return fmt.Errorf("bad request for views: %w", err)
	}
	if v.outgoing == nil {
		v.outgoing = countOutgoingSizes(v.rows)
	}

	rng := rand.New(rand.NewPCG(seed, 0))
	view := make([]float32, len(v.rows[0]))
	for _, row := range rows {
		fill(view, netaugment.Augment(nil, listBursts(v.rows[row]), v.outgoing, rng))
		if _, err := to.Write(spill.Bytes(view)); err != nil {
			break // the program has ended, and its status says why
		}
	}
	return nil
}

func (v *viewer) parse(request string) (seed uint64, rows []int, err error) {
	words := strings.Fields(request)
	if len(words) < 2 {
		return 0, nil, errors.New("it needs a seed and one row or more")
	}
	seed, err = strconv.ParseUint(words[0], 10, 64)
	if err != nil {
		return 0, nil, fmt.Errorf("the seed %.40q is not a non-negative integer", words[0])
	}
	for _, word := range words[1:] {
		row, err := strconv.Atoi(word)
		if err != nil || row < 0 || row >= len(v.rows) {
			return 0, nil, fmt.Errorf("%.40q is not a training row from 0 to %d", word, len(v.rows)-1)
		}
		rows = append(rows, row)
	}
	return seed, rows, nil
}

// listBursts returns the runs of one sign in row. Zeros are padding.
func listBursts(row []float32) (bursts []netaugment.Burst) {
	for _, value := range row {
		if value == 0 {
			continue
		}
		dir := trace.ToServer
		if value < 0 {
			dir = trace.ToClient
		}
		if len(bursts) == 0 || bursts[len(bursts)-1].Dir != dir {
			bursts = append(bursts, netaugment.Burst{Dir: dir})
		}
		bursts[len(bursts)-1].Size++
	}
	return bursts
}

func countOutgoingSizes(rows [][]float32) *netaugment.Sizes {
	counts := map[int]int{}
	for _, row := range rows {
		for _, burst := range listBursts(row) {
			if burst.Dir == trace.ToServer {
				counts[burst.Size]++
			}
		}
	}
	return netaugment.NewSizes(counts)
}

// fill writes the bursts' directions to view, truncated or padded to its length.
func fill(view []float32, bursts []netaugment.Burst) {
	for _, burst := range bursts {
		runJob := view[:min(burst.Size, len(view))]
		for i := range runJob {
			runJob[i] = float32(burst.Dir)
		}
		view = view[len(runJob):]
	}
	clear(view)
}
