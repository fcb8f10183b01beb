package agent

import (
	"context"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/runtime"
	"refit/spec"
)

func TestPlanSaysWhatDeployWouldDoAndChangesNothing(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("old", "good2")
		s.set("same", "good3")
		s.deploy()
		s.bridgeSpec = "bridges: {br0: {pool: {subnet: 10.0.0.0/24}}}\n"
		delete(s.entries, "old")
		s.set("web", "good4")
		s.set("guest", "good5", "interfaces: [{bridge: br0, address: auto}]", "check: ~")
		s.set("invalid", "'{{ undefined }}'")

		var planned Plan
		s.do("plan", func(p *process) (err error) {
			p.store.BeforeChange = func(path string) error { return errors.New("plan wrote " + path) }
			planned, err = p.Plan(p.ctx, Options{})
			return err
		})
		var steps []string
		for _, step := range planned.Steps {
			steps = append(steps, strings.Join(append([]string{step.Action, step.Name, step.After}, step.Reasons...), "|"))
		}
		s.expect(steps, "create|br0||it differs", "create|guest|br0|new", "remove|old||it is not in the directory", "replace|web||/app.conf changed")
		if diff := planned.Steps[3].Diffs["/app.conf changed"]; planned.Unchanged != 1 || planned.Unplanned != 1 || len(planned.Errors) != 1 || len(diff) == 0 {
			s.Errorf("got %+v", planned)
		}
		s.expect(s.did())

		var results []string
		for _, r := range s.deployWith(Options{}).Workloads {
			results = append(results, strings.Join([]string{r.Action, r.Name, r.State}, "|"))
		}
		s.expect(results, "create|br0|ready", "create|guest|ready", "|invalid|missing", "remove|old|missing", "|same|ready", "replace|web|ready")
	})
}

func TestANameThatIsNoWorkloadOrBridgeIsRefused(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.bridgeSpec = "bridges: {br0: {}}\n"
		s.save()
		s.do("deploy", func(p *process) error {
			if _, err := p.Deploy(p.ctx, Options{Names: []string{"wep"}}); err == nil || !strings.Contains(err.Error(), `"web"`) {
				s.Errorf("got %v", err)
			}
			return nil
		})
		s.deploy("br0")
		s.expectStatus("br0", "ready", "")
	})
}

func TestHistoryHasEachChangeWithItsOutcome(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "crash2")
		s.runAgent(time.Minute)
		var lines []string
		s.do("history", func(p *process) error {
			entries, err := p.History("web")
			for _, e := range entries {
				lines = append(lines, strings.Join([]string{e.By, e.Action, e.Outcome, e.Error}, "|"))
			}
			return err
		})
		s.expect(lines, "deploy|create|ready|", "agent|replace|failed|crash-looping, exit code 1", "agent|replace|ready|")
	})
}

func TestLogsAreFollowedAcrossAReplacement(t *testing.T) {
	withWeb(t, func(s *sim) {
		var output strings.Builder
		logs := s.start("logs", func(p *process) { _ = p.Logs(p.ctx, "web", runtime.LogOptions{Follow: true}, &output) }) // it is stopped
		time.Sleep(time.Second)
		s.set("web", "good2")
		s.runAgent(time.Second)
		logs.stop()
		if <-logs.ended; output.String() != "serving good1\nserving good2\n" {
			s.Errorf("got %q", output.String())
		}
	})
}

func TestTheMonitorCountsWhatTheAgentDid(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "crash2")
		s.runAgent(time.Minute)
		monitor := s.agent.config.Monitor
		<-monitor.Started()
		s.must(monitor.Alive(s.Context()))
		snapshot, err := monitor.Snapshot(s.Context())
		s.must(err)
		if got, want := snapshot.Activity["web"], (Activity{Starts: 2, Failures: 1, Rollbacks: 1}); got != want {
			s.Errorf("got %+v, want %+v", got, want)
		}
		if !reflect.DeepEqual(snapshot.Engines, map[spec.Kind]bool{spec.KindContainer: true}) || snapshot.LastSuccess.IsZero() {
			s.Errorf("got %+v", snapshot)
		}

		// A workload whose engine hangs delays a snapshot by a second at most.
		s.locked(func() { s.trouble.hungCalls = 1 })
		s.set("web", "good3")
		s.runAgent(time.Second)
		ctx, cancel := context.WithTimeout(s.Context(), 2*time.Second)
		defer cancel()
		if snapshot, err = monitor.Snapshot(ctx); err != nil || snapshot.Status.Workloads[0].State != "unknown" {
			s.Errorf("got %+v, %v", snapshot, err)
		}
		if s.stopAgent(); monitor.Alive(s.Context()) == nil {
			s.Error("an agent that has ended is alive")
		}
	})
}

func TestDoctorFindsAnOrphanAndAStateFolderThatIsOpen(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.must(os.MkdirAll(s.dir, 0o700))
		s.must(os.WriteFile(s.dir+"/refit.yaml", []byte("site: "+siteName), 0o600))
		s.must(os.Chmod(s.root+"/state/"+siteName, 0o755))
		var findings []runtime.Finding
		s.do("doctor", func(p *process) error { findings = Doctor(p.ctx, p.config); return nil })
		for check, words := range map[string]string{
			runtime.CheckDirectory: "is valid", runtime.CheckEngine: "the container engine answers",
			runtime.CheckOrphans: "web is no longer in the directory", runtime.CheckPermissions: "is open to other users",
		} {
			if !slices.ContainsFunc(findings, func(f runtime.Finding) bool { return f.Check == check && strings.Contains(f.Text, words) }) {
				s.Errorf("no finding says %q: %+v", words, findings)
			}
		}
	})
}
