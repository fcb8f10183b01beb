package view

import (
	"cmp"
	"context"

	"refit/agent/internal/adoption"
)

// JobToReview returns a job whose work may have been done before refit came, or nil for any other workload.
func (s *Site) JobToReview(job *Workload) *adoption.Job {
	if job.Step.Action == "" || !adoption.MayBeDone(&job.Workload) || s.Policy.Forces(job.Name) {
		return nil
	}
	var all []adoption.Workload
	var invalid string
	for _, w := range s.Workloads() {
		switch {
		case w.Desired != nil:
			all = append(all, adoption.Workload{Workload: w.Spec.Content, Facts: w.Desired.Facts})
		case w.Absent():
		case w.Kept != nil:
			all = append(all, adoption.Workload{Workload: w.KeptContent, Facts: w.Kept.Facts})
		case invalid == "":
			invalid = w.Name
		}
	}
	found := adoption.NewJob(adoption.Workload{Workload: job.Spec.Content, Facts: job.Desired.Facts}, all, invalid)
	found.RanBefore = len(job.Record.Good) > 0
	return found
}

// RivalUnits names the units that start or stop the workload behind refit's back.
func (s *Site) RivalUnits(ctx context.Context, w *Workload) []string {
	content := cmp.Or(w.Spec.Content, w.KeptContent)
	if content == nil {
		return nil
	}
	return adoption.RivalUnits(ctx, s.Drivers[content.Kind], &w.Workload, s.Store.ForDriver(content, nil))
}
