package agent

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// secretWord returns top-level keys that give the secret variable word.
func secretWord(s *sim) string {
	text, err := os.ReadFile("testdata/secret/refit.yaml")
	s.must(err)
	return "recipients: [" + recipient + "]\nvars:\n" + string(regexp.MustCompile(`  word: .*\n`).Find(text))
}

func (s *sim) rollBackTo(name, to string) (err error) {
	time.Sleep(time.Millisecond)
	<-s.start("rollback", func(p *process) { _, err = p.RollbackTo(p.ctx, name, to) }).ended
	return err
}

func TestARollbackGoesToTheHashThatIsNamed(t *testing.T) {
	withWeb(t, func(s *sim) {
		var hashes []string
		for _, next := range []config{"good2", "good3"} {
			hashes = append(hashes, s.statusOf("web").Running[:8])
			s.set("web", next)
			s.deploy()
		}
		s.expectError(s.rollBackTo("web", "nope"), `no good revision "nope"`, "\n  "+hashes[1]+"  app", "\n  "+hashes[0]+"  app")
		s.expectError(s.rollBackTo("web", s.statusOf("web").Running), "already")
		s.expect(s.did())
		s.must(s.rollBackTo("web", hashes[0]))
		s.expect(s.runAgent(time.Minute), "stop web good3", "start web good1")
	})
}

func TestARollbackTellsTheImagesOfOneHashApart(t *testing.T) {
	withWeb(t, func(s *sim) {
		first := s.instances("web")[0]
		s.moveTag()
		s.deploy()
		s.set("web", "good2")
		s.deploy()
		err := s.rollBackTo("web", first.Hash[:8])
		s.expectError(err, "stands for 2 revisions")
		s.must(s.rollBackTo("web", strings.Fields(strings.Split(err.Error(), "\n")[2])[0]))
		if now := s.instances("web")[0]; now.Hash != first.Hash || now.Facts["image"] != first.Facts["image"] {
			s.Errorf("it is on %+v, want %+v", now.Tag, first.Tag)
		}
	})
}

func TestADryRollbackShowsTheDiffWithoutSecretsAndWritesNothing(t *testing.T) {
	simulate(t, func(s *sim) {
		s.topSpec = secretWord(s)
		const files = `files: {/app.conf: {content: CONFIG}, /key: {content: "CONFIG {{ word }}"}}`
		s.set("web", "good1", files)
		s.deploy()
		_, word, _ := strings.Cut(string(s.store().Revisions("web")[0].Files[1].Content), " ")
		s.set("web", "good2", files)
		s.set("api", "good3", "depends_on: {web: {restart: true}}")
		s.deploy()
		s.do("rollback", func(p *process) error {
			p.store.BeforeChange = func(path string) error { s.Errorf("it writes %s", path); return nil }
			planned, err := p.PlanRollback(p.ctx, "web", "")
			s.expect([]string{fmt.Sprint(err, len(planned.Steps))}, "<nil> 2")
			if text := fmt.Sprintf("%+v", planned.Steps[0]); !strings.Contains(text, "- good2") || !strings.Contains(text, "+ good1") || strings.Contains(text, word) {
				s.Errorf("the step is %s", text)
			}
			s.expect(append(planned.Steps[1].Reasons, planned.Steps[0].Action), "it restarts with web", "replace")
			return nil
		})
		s.expect(s.runAgent(time.Minute))
	})
}

func TestADryRollbackForeseesAReload(t *testing.T) {
	withWeb(t, func(s *sim) {
		s.set("web", "good2", reloads)
		s.deploy()
		s.breakSpec()
		s.do("rollback", func(p *process) error {
			planned, err := p.PlanRollback(p.ctx, "web", "")
			if err == nil && planned.Steps[0].Action != "reload" {
				s.Errorf("the plan is %+v", planned)
			}
			return err
		})
		s.expect(s.rollBack("web"), "reload web good1")
	}, reloads)
}
