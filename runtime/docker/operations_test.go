package docker_test

import (
	"io"
	"os/exec"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
)

// begin starts a docker command that stalls once it has begun its output. The result lets it finish.
func (s *site) begin(args ...string) (finish func() int64) {
	s.Helper()
	command := exec.CommandContext(s.Context(), "docker", args...)
	output, err := command.StdoutPipe()
	s.must(err)
	s.must(command.Start())
	_, err = output.Read(make([]byte, 1))
	s.must(err)
	return func() int64 {
		s.Helper()
		size, err := io.Copy(io.Discard, output)
		s.must(err)
		s.must(command.Wait())
		return size
	}
}

const bulk = 32 << 20

// bulky starts a container with a file that no pipe's buffer holds.
func (s *site) bulky() runtime.Instance {
	inst := s.start(s.revision("web", idle()))
	s.sh(inst, "truncate -s 32M /bulk")
	return inst
}

// These tests are serial, as dockerd does not say which container it is serving.
func newQuietSite(t *testing.T) *site {
	lab.Docker(t)
	return newSerialSite(t)
}

func TestACommitIsToldFromAMerePause(t *testing.T) {
	s := newQuietSite(t)
	inst := s.bulky()
	lab.Eventually(t, "a commit is seen", func() bool {
		commit := exec.CommandContext(t.Context(), "docker", "commit", inst.ID)
		ended := make(chan error, 1)
		go func() { ended <- commit.Run() }()
		seen := false
		for !seen && len(ended) == 0 {
			seen = s.observe(inst).Operation == "a commit"
		}
		s.must(<-ended)
		return seen
	})
	s.docker("pause", inst.ID)
	lab.Eventually(t, "it is merely paused", func() bool { // another package's test may be making a commit
		inst = s.observe(inst)
		return inst.State == runtime.Paused && inst.Operation == ""
	})
}

func TestAContainerIsNotRemovedInTheMiddleOfAnExport(t *testing.T) {
	s := newQuietSite(t)
	inst := s.bulky()
	finish := s.begin("export", inst.ID)
	s.must(s.Stop(t.Context(), inst))
	s.equal(s.observe(inst).Operation, "an export")
	s.failsWith(s.Remove(t.Context(), inst), "an export of container", "removed afterwards")
	if size := finish(); size < bulk {
		t.Errorf("the export has only %d bytes", size)
	}
	lab.Eventually(t, "it can be removed", func() bool { return s.Remove(t.Context(), inst) == nil })
}

func TestAContainerStillShowsAsRunningDuringACopy(t *testing.T) {
	s := newQuietSite(t)
	before := s.bulky()
	finish := s.begin("cp", before.ID+":/bulk", "-")
	for _, name := range []string{"web", ""} {
		if got := s.list(name)[0]; got.Operation != "a copy" || got.State != runtime.Running || !got.StartedAt.Equal(before.StartedAt) {
			t.Errorf("got %+v", got)
		}
	}
	finish()
	s.equal(s.observe(before).Operation, "")
}

func TestARestartUnderWayDoesNotUndoAStop(t *testing.T) {
	s := newQuietSite(t)
	c := idle()
	c.Command = []string{"sh", "-c", "trap 'touch /told' TERM; while :; do sleep 1 & wait; done"}
	c.StopSignal, c.StopGracePeriod = "", new(time.Second)
	inst := s.start(s.revision("web", c))
	restart := exec.CommandContext(t.Context(), "docker", "restart", "--time=60", inst.ID)
	s.must(restart.Start())
	lab.Eventually(t, "the restart has begun", func() bool { return s.sh(inst, "ls /told") == "/told" })
	s.must(s.Stop(t.Context(), inst))
	s.must(restart.Wait())
	s.equal(string(s.observe(inst).State), "stopped")
}
