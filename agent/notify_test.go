package agent

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"refit/internal/statefile"
)

// withPager simulates a host with web, whose notifications are kept in a file. notified returns the new ones, such as "failed web".
func withPager(t *testing.T, test func(s *sim, notified func() []string), keys ...string) {
	withWeb(t, func(s *sim) {
		file := filepath.Join(s.root, "notified")
		s.topSpec = fmt.Sprintf("notify: {command: [sh, -c, 'cat >>%s']}\n", file)
		s.save()
		s.expect(s.runAgent(2 * time.Minute))
		test(s, func() (events []string) {
			time.Sleep(10 * time.Minute)
			content, err := os.ReadFile(file)
			s.must(statefile.IgnoreMissing(err))
			s.must(os.RemoveAll(file))
			var failure string
			for line := range strings.Lines(string(content)) {
				var m struct{ Event, Workload, Reason string }
				s.must(json.Unmarshal([]byte(line), &m))
				if m.Event == "failed" {
					failure = m.Reason
				} else if m.Event == "rolled_back" && m.Reason != failure {
					s.Errorf("it failed with %q, and was rolled back for %q", failure, m.Reason)
				}
				events = append(events, m.Event+" "+m.Workload)
			}
			return events
		})
	}, keys...)
}

func TestEveryWayForARevisionToFailIsNotifiedOnce(t *testing.T) {
	for _, key := range []string{"on_failure: rollback", "reload: {signal: SIGHUP, log: reloaded}", "rollout: {order: start-first}"} {
		withPager(t, func(s *sim, notified func() []string) {
			s.set("web", "rejected2", key)
			s.expect(notified(), "failed web")
			for _, bad := range []config{"crash3", "ignored4"} {
				s.set("web", bad, key)
				s.expect(notified(), "failed web", "rolled_back web")
			}
		}, key)
	}
	withPager(t, func(s *sim, notified func() []string) {
		s.set("web", "brief2")
		s.expect(notified(), "failed web", "rolled_back web")
	})
}

func TestAnImageThatCannotBePulledIsNotifiedOnceWhoeverTries(t *testing.T) {
	withPager(t, func(s *sim, notified func() []string) {
		s.set("web", "good1", "image: missing")
		s.expect(notified(), "failed web")
		s.deploy()
		s.startAgent()
		s.expect(notified())
	})
}

func TestAFailedBridgeAndAnInvalidDirectoryAreNotifiedOnce(t *testing.T) {
	withPager(t, func(s *sim, notified func() []string) {
		s.bridgeSpec = fmt.Sprintf("bridges: {br0: {mtu: %d}}\n", cutOffMTU)
		s.save()
		s.expect(notified(), "failed br0")
		s.breakSpec()
		s.expect(notified(), "failed ")
		s.save()
		s.expect(notified())
	})
}

func TestAnOutageIsNotifiedInWordsThatDoNotRepeatTheEvent(t *testing.T) {
	withPager(t, func(s *sim, _ func() []string) {
		for _, hung := range []bool{true, false} {
			s.setHung("web", hung)
			time.Sleep(time.Minute)
		}
		content, err := os.ReadFile(filepath.Join(s.root, "notified"))
		s.must(err)
		for _, want := range []string{") is unready: 3 probes in a row failed", ") recovered: it did not work for"} {
			if !strings.Contains(string(content), want) {
				s.Errorf("%q is not in %s", want, content)
			}
		}
	}, probedOften)
}
