package agent

import (
	"slices"
	"testing"
	"time"

	"refit/internal/fleet"
)

// pulled returns the images that were asked for with a refresh since it was last called.
func (s *sim) pulled() (images []string) {
	s.locked(func() { images, s.refreshed = s.refreshed, nil })
	return images
}

func TestTheAgentFollowsAMovedTag(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.pullInterval = 10 * time.Minute
		s.set("backup", "good2", manual)
		s.expect(s.runAgent(time.Minute))
		s.publish("app:latest", "second")
		s.expect(s.runAgent(9 * time.Minute))
		s.expect(s.runAgent(time.Minute), "stop web good1", "start web good1")
		s.expectHistory("backup", "create done", "update done")
		s.expect(s.pulled(), "app:latest", "app:latest")

		s.publish("app:latest", "") // as a registry that is down
		s.expect(s.runAgent(30 * time.Minute))
		s.expectSaid("cannot look for a newer app:latest", 1)
		s.expectServing("web", "good1")
		s.expect(s.pulled(), slices.Repeat([]string{"app:latest"}, 3)...)

		s.publish("app:latest", "broken")
		s.expect(s.runAgent(30*time.Minute), "stop web good1", "start web good1", "stop web good1", "start web good1")
		s.expectSaid("can be pulled again", 1)
		s.expectStatus("web", "ready", "failed")
		s.publish("app:latest", "third")
		s.expect(s.runAgent(10*time.Minute), "stop web good1", "start web good1")
		if !s.statusOf("web").InSync {
			t.Fatal("web is not on the third image")
		}
	}, "on_failure: rollback")
}

func TestOnlyTagsThatCanBeTakenArePulled(t *testing.T) {
	const digest = "app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	simulate(t, func(s *sim) {
		for _, image := range []string{digest, "local:1", "once:1", "paused:1", "api:1", "migrate:1"} {
			s.publish(image, "first")
		}
		s.set("pinned", "good1", "image: "+digest)
		s.set("local", "good2", "image: local:1", "pull_policy: never")
		s.set("once", "good3", "image: once:1", "job: once")
		s.set("paused", "good4", "image: paused:1")
		s.set("api", "good5", "image: api:1", "depends_on: [migrate]")
		s.set("migrate", "good6", "image: migrate:1", onImageChange)
		s.deploy()
		s.do("pause", func(p *process) error { return p.Pause(p.ctx, "paused") })
		s.pullInterval = 10 * time.Minute
		s.expect(s.runAgent(time.Minute))
		s.expect(s.pulled(), "migrate:1", "api:1")
		s.do("pause", func(p *process) error { return p.Pause(p.ctx, "") })
		s.expect(s.runAgent(10 * time.Minute))
		s.expect(s.pulled())
	})
}

func TestAMovedTagWaitsForWindowsSlotsAndItsTurn(t *testing.T) {
	simulate(t, func(s *sim) {
		f := s.joinFleet()
		s.pullInterval, s.topSpec = time.Minute, "rollout: {max_parallel: 1}\n"
		s.set("a", "good1", `window: "00:10-01:00 UTC"`)
		s.set("b", "good2", `window: "00:10-01:00 UTC"`)
		s.runAgent(2 * time.Minute)
		s.publish("app:latest", "second")
		s.expect(s.runAgent(5 * time.Minute))
		s.expectStatus("a", "ready", "waiting for its window")
		f.update(func() { f.full = true })
		f.direct("b", func(d *fleet.Directive) { d.Halted = "it failed elsewhere" })
		s.expect(s.runAgent(5 * time.Minute))
		f.update(func() { f.full = false })
		s.expect(s.runAgent(5*time.Minute), "stop a good1", "start a good1")

		s.publish("app:latest", "broken")
		f.update(func() { f.full = true })
		f.direct("b", func(d *fleet.Directive) { d.Halted = "" })
		s.expect(s.runAgent(5 * time.Minute))
		f.update(func() { f.full = false })
		did := s.runAgent(5 * time.Minute)
		if len(did) != 2 {
			t.Fatalf("did %q, want one replacement", did)
		}
		s.expectStatus(map[string]string{"stop a good1": "b", "stop b good2": "a"}[did[0]], "ready", "came with that of")
	})
}
