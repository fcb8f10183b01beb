package view

import (
	"cmp"
	"context"
	"slices"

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
		predates := len(w.Record.Good) > 0 && !slices.Contains(w.Record.PendingJobs, job.Name)
		switch {
		case w.Desired != nil:
			all = append(all, adoption.Workload{Workload: w.Spec.Content, Facts: w.Desired.Facts, Predates: predates})
		case w.Absent():
		case w.Kept != nil:
			all = append(all, adoption.Workload{Workload: w.KeptContent, Facts: w.Kept.Facts, Predates: predates})
		case invalid == "":
			invalid = w.Name
		}
	}
	found := adoption.NewJob(adoption.Workload{Workload: job.Spec.Content, Facts: job.Desired.Facts}, all, invalid)
	found.RanBefore = len(job.Record.Good) > 0
	return found
}

// PendingJobs names the jobs that an adoption may make unnecessary, and the invalid workloads that may be such jobs.
func (s *Site) PendingJobs() (names []string) {
	for _, w := range s.Workloads() {
		if len(w.Record.Good) == 0 && !w.Absent() && (w.Desired == nil || adoption.SetsUpData(w.Desired.Rules.Job)) {
			names = append(names, w.Name)
		}
	}
	return names
}

// RivalUnits names the units that start or stop the workload behind refit's back.
func (s *Site) RivalUnits(ctx context.Context, w *Workload) []string {
	content := cmp.Or(w.Spec.Content, w.KeptContent)
	if content == nil {
		return nil
	}
	return adoption.RivalUnits(ctx, s.Drivers[content.Kind], &w.Workload, s.Store.ForDriver(content, nil))
}
