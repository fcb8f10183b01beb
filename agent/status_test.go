package agent

import (
	"context"
	"testing"
	"time"

	"refit/runtime"
	"refit/spec"
)

func TestStatusShowsTheImageThatRunsAndWhenItStarted(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good1", "image: other")
		if w := s.statusOf("web"); w.Image != "app:latest" || !w.StartedAt.Equal(s.instances("web")[0].StartedAt) {
			s.Errorf("status says %+v", w)
		}
		s.stopByHand("web", false)
		if w := s.statusOf("web"); w.Image != "app:latest" || !w.StartedAt.IsZero() {
			s.Errorf("once it has stopped, status says %+v", w)
		}
	})
}

// briefDriver leaves the start times out of a listing of the whole site, and counts those that it is asked for.
type briefDriver struct {
	faultyDriver
	asked *int
}

func (d briefDriver) List(ctx context.Context, name string) ([]runtime.Instance, error) {
	instances, err := d.faultyDriver.List(ctx, name)
	for i := range instances {
		if name == "" {
			instances[i].StartedAt = time.Time{}
		}
	}
	return instances, err
}

func (d briefDriver) StartTimes(_ context.Context, instances []runtime.Instance) map[string]time.Time {
	*d.asked += len(instances)
	return map[string]time.Time{instances[0].ID: d.process.sim.instances(instances[0].Name)[0].StartedAt}
}

func TestStatusAsksForAStartTimeOnlyWhereNoAgentHasNotedIt(t *testing.T) {
	withWeb(t, func(s *sim) {
		for _, want := range []int{1, 0} {
			s.crashByHand("web")
			time.Sleep(2 * time.Minute)
			s.do("status", func(p *process) error {
				asked := 0
				p.drivers[spec.KindContainer] = briefDriver{p.drivers[spec.KindContainer].(faultyDriver), &asked}
				status, err := p.Status(p.ctx)
				if err == nil && (asked != want || !status.Workloads[0].StartedAt.Equal(s.instances("web")[0].StartedAt)) {
					s.Errorf("it asked %d times, want %d, and says %+v", asked, want, status.Workloads[0])
				}
				return err
			})
			s.runAgent(pastMonitor)
		}
	})
}
