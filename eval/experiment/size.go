package experiment

// This file tells the user, before any training, of a classifier that doesn't scale to the job.
// The job goes on, since it may still finish on a large machine.

import "github.com/cellshift/cellshift/eval/classify"

func (e *Experiment) warnIfTooLarge(size classify.Size) {
	if text := classify.FormatSizeWarning(e.Classifier, size); text != "" && e.Log != nil {
		e.Log(text)
	}
}

func sizeOfSites(job classify.SiteJob, width int) classify.Size {
	visits := 0
	for _, site := range job.Sites {
		visits += len(job.Visits[site])
	}
	train := len(job.Negatives) + visits/len(job.Sites)
	return classify.Size{Trainings: len(job.Sites), Train: train, Test: len(job.Test), Width: width, Sites: true}
}
