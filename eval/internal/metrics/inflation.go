package metrics

// This file measures how far the errors of a cross-validation depend on each other. An instance that lies among
// another class is misclassified, and so are the instances of other folds whose nearest neighbour it is.

const (
	// outlierInflation applies if all errors arise that way. Such an instance is the neighbour of R others,
	// where R is 1 on average; if R is Poisson, the variance grows by E[(1+R)²] / E[1+R].
	outlierInflation = 2.5
	// maxInflation bounds the estimate, which is too high where many equal rows have one neighbour.
	maxInflation = 3
)

// An Inflation multiplies the variance, where units depend on each other. Its zero value leaves it as it is.
type Inflation float64

func (i Inflation) of(x float64) float64 { return max(1, float64(i)) * x }

// A Link is a tested instance, with the unit of the training instance that decided its prediction.
type Link struct {
	Unit, Class  int
	NeighborUnit int     // -1 if no single instance decided it
	Error        float64 // 0, 1 or a probability
}

// EstimateInflation adds to the variance between units the covariance of two instances
// if they have one neighbour, or if one is the other's neighbour.
func EstimateInflation(links []Link) Inflation {
	errorSums, counts, unitCount, hasNeighbors := map[int]float64{}, map[int]float64{}, 0, false
	for _, link := range links {
		errorSums[link.Class] += link.Error
		counts[link.Class]++
		unitCount = max(unitCount, link.Unit+1, link.NeighborUnit+1)
		hasNeighbors = hasNeighbors || link.NeighborUnit >= 0
	}
	if !hasNeighbors {
		return 1
	}

	// Residuals are summed by unit, by the neighbour's unit, and by both.
	byUnit, byNeighbor, byEdge := make([]float64, unitCount), make([]float64, unitCount), map[[2]int]float64{}
	unitSizes, residuals := make([]float64, unitCount), make([]float64, len(links))
	for i, link := range links {
		residuals[i] = link.Error - errorSums[link.Class]/counts[link.Class]
		byUnit[link.Unit] += residuals[i]
		unitSizes[link.Unit]++
		if link.NeighborUnit >= 0 {
			byNeighbor[link.NeighborUnit] += residuals[i]
			byEdge[[2]int{link.Unit, link.NeighborUnit}] += residuals[i]
		}
	}
	var variance, covariance float64
	for i, link := range links {
		variance += residuals[i] * byUnit[link.Unit]
		if unit, neighbor := link.Unit, link.NeighborUnit; neighbor >= 0 {
			siblings := byNeighbor[neighbor] - byEdge[[2]int{unit, neighbor}]
			// An edge counts for both its ends, but two units that are each other's neighbours are one pair.
			covariance += residuals[i] * (siblings + 2*byUnit[neighbor] - byEdge[[2]int{neighbor, unit}])
		}
	}

	// A few errors say little, so the estimate includes one unseen outlier.
	var size sizes
	for _, unitSize := range unitSizes {
		size.add(unitSize)
	}
	unseen := size.typical() * size.typical()
	return Inflation(min(maxInflation, max(1, (variance+covariance+outlierInflation*unseen)/(variance+unseen))))
}
