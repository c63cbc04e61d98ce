package classify

// This file trains the SVM for all sites of the natural world. They share the
// scaling and the search, so that one kernel value serves all of them.

import (
	"cmp"
	"context"
	"slices"

	"github.com/cellshift/cellshift/eval/internal/simd"
	"github.com/cellshift/cellshift/eval/internal/work"
)

// ClassifySites gives every site the same C and gamma, as the paper gives every site the same hyperparameters.
func (s SVM) ClassifySites(ctx context.Context, job SiteJob, use func(int, Result)) (err error) {
	task := work.Reporting(ctx, job.Progress)
	w := &svmSites{SiteJob: job, scale: newScaler(job.Train.Rows, nan), best: Params{s.C[0], s.Gamma[0]}}
	var result Result
	if len(s.C)*len(s.Gamma) > 1 {
		w.best, err = w.search(task.Part(0.1), s)
		if err != nil {
			return err
		}
		task = task.Part(0.9)
		result.Chosen = &w.best
		if w.best.isAtLimit() {
			result.Notes = []string{noteAtLimit}
		}
	}
	return job.inBatches(task, w.score, result, use)
}

type svmSites struct {
	SiteJob
	scale scaler
	best  Params
}

// train solves one site's problem at each point. A row that occurs n
// times becomes one whose error costs n times as much, which has the same solution.
func (w *svmSites) train(task work.Task, visits, others []int, points []Params) (siteGrid, [2]uniqueRows, error) {
	rowSets := [2]uniqueRows{w.uniqueRows(visits), w.uniqueRows(others)}
	set := Set{Rows: pick(w.Train.Rows, slices.Concat(rowSets[0].rows, rowSets[1].rows))}
	set.Class = slices.Concat(slices.Repeat([]int{1}, len(rowSets[0].rows)), slices.Repeat([]int{Background}, len(rowSets[1].rows)))
	l, err := scaledLayout(set, w.scale, false)
	if err != nil {
		return siteGrid{}, rowSets, err
	}
	l.classes[0].weight = max(1, float64(len(others))/float64(len(visits)))
	l.classes[0].times, l.classes[1].times = rowSets[0].times, rowSets[1].times

	trained := siteGrid{gridSegment: gridSegment{l, points}}
	for range points {
		trained.models = append(trained.models, l.newModel())
	}
	return trained, rowSets, trained.fill(task, trained.models)
}

// A siteGrid holds a site's model for each point of a grid.
type siteGrid struct {
	gridSegment
	models []model
}

// A support is a training row with its coefficient in a site's decision.
type support struct {
	row  int
	coef float32
}

// A siteModel is a site's trained SVM.
type siteModel struct {
	visits, others []support
	bias           float32
}

func (w *svmSites) siteModel(task work.Task, site int) (siteModel, error) {
	b, rowSets, err := w.train(task, w.Visits[site], w.others(site), []Params{w.best})
	if err != nil {
		return siteModel{}, err
	}
	var supports [2][]support
	for side, s := range b.classes {
		against := b.models[0].coef.at(0)[s.first*lanes+1-side:]
		for i, row := range rowSets[side].rows {
			if coef := against[i*lanes]; coef != 0 {
				supports[side] = append(supports[side], support{row, coef})
			}
		}
	}
	return siteModel{supports[0], supports[1], b.models[0].bias[1]}, nil
}

func (w *svmSites) score(task work.Task, sites []int, scores [][]float32) error {
	siteModels, errs := make([]siteModel, len(sites)), make([]error, len(sites))
	one := task.Part(0.7 / float64(len(sites)))
	err := task.Part(0).Each(len(sites), func() func(int) {
		return func(i int) { siteModels[i], errs[i] = w.siteModel(one, sites[i]) }
	})
	if err := cmp.Or(err, cmp.Or(errs...)); err != nil {
		return err
	}
	return w.predict(task.Part(0.3), siteModels, scores)
}

// A pool is support vectors, with their coefficients for some models from first on.
type pool struct {
	x, coef panels
	first   int
}

// newPool joins the support vectors that of finds in each model.
func (w *svmSites) newPool(siteModels []siteModel, first int, of func(siteModel) []support) pool {
	var rows [][]float32
	indexes := map[uint64]int{}
	for _, m := range siteModels {
		for _, s := range of(m) {
			if _, known := indexes[w.Digest[s.row]]; !known {
				indexes[w.Digest[s.row]] = len(rows)
				rows = append(rows, w.Train.Rows[s.row])
			}
		}
	}
	p := pool{newPanels(len(rows), len(w.Train.Rows[0])), newPanels(len(siteModels), simd.Pad(len(rows))), first}
	w.scale.pack(p.x, rows)
	for i, m := range siteModels {
		for _, s := range of(m) {
			p.coef.at(i / lanes)[indexes[w.Digest[s.row]]*lanes+i%lanes] = s.coef
		}
	}
	return p
}

// predict measures each test row's distance to a negative once, however many sites it supports.
func (w *svmSites) predict(task work.Task, siteModels []siteModel, scores [][]float32) error {
	pools := []pool{w.newPool(siteModels, 0, func(m siteModel) []support { return m.others })}
	for i := range chunks(len(siteModels), lanes) {
		pools = append(pools, w.newPool(chunk(siteModels, i, lanes), i*lanes, func(m siteModel) []support { return m.visits }))
	}
	// A block of test rows meets a run of support vectors while that is in the cache.
	const block, run = 8 * lanes, 16 * lanes
	return task.Each(chunks(len(w.Test), block), func() func(int) {
		x, kernel, tile := newPanels(block, len(w.Test[0])), simd.Floats(run*lanes), simd.Floats(lanes*lanes)
		sums := newPanels(block, simd.Pad(len(siteModels)))
		return func(step int) {
			rows := chunk(w.Test, step, block)
			w.scale.pack(x, rows)
			clear(sums.values)
			for _, p := range pools {
				for from := 0; from < p.coef.width && task.Err() == nil; from += run {
					n := min(run, p.coef.width-from)
					for t := range chunks(len(rows), lanes) {
						squaresTo(kernel, p.x.rows(from, n), x.at(t))
						simd.Decay(kernel, kernel[:n*lanes], float32(w.best.Gamma))
						p.weigh(sums.at(t), kernel[:n*lanes], from, tile)
					}
				}
			}
			for i, m := range siteModels {
				for row := range rows {
					scores[i][step*block+row] = sums.at(row / lanes)[i*lanes+row%lanes] + m.bias
				}
			}
		}
	})
}

// weigh adds to a panel of test rows' sums, for each model, their kernel with the pool's rows from there on.
func (p pool) weigh(sums, kernel []float32, from int, tile []float32) {
	for i := range p.coef.count() {
		simd.Dots(tile, p.coef.at(i)[from*lanes:][:len(kernel)], kernel)
		out := sums[(p.first+i*lanes)*lanes:][:len(tile)]
		for k, sum := range tile {
			out[k] += sum
		}
	}
}
