package view

// Unscheduled returns the command's jobs that have a schedule, unless an agent runs.
func (s *Site) Unscheduled() (jobs []*Workload) {
	for _, w := range s.Workloads() {
		if w.Desired != nil && !w.Desired.Rules.Schedule.IsZero() && s.Policy.Covers(w.Name) {
			jobs = append(jobs, w)
		}
	}
	if jobs == nil || s.AgentRuns() {
		return nil
	}
	return jobs
}
