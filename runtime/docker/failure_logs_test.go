package docker_test

import (
	"errors"
	"io/fs"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
)

func TestLogFilesOfAnySizeAreReadAndPipesAreNot(t *testing.T) { readLogFiles(newSite(t)) }

func TestLogFilesOfAnySizeAreReadAndPipesAreNotOnPodman_Long(t *testing.T) {
	if inPodmanHost(t) {
		readLogFiles(newSerialSite(t))
	}
}

func readLogFiles(s *site) {
	const huge = 100 << 30
	c := idle(s.volume("logs", "/logs"))
	c.Command = []string{"sh", "-ec", `cd /logs; mkfifo pipe; ln -s /dev/stderr stderr; ln -s small link; ln -s /huge /link
		truncate -s 100G huge /huge; for file in small huge /huge; do printf end >>$file; done; exec sleep 3600`}
	rev := s.revision("web", c)
	inst, reader := s.start(rev), s.fullDriver.(runtime.FileReader)
	lab.Eventually(s.T, "its files", func() bool {
		end, _, _ := reader.ReadFileEnd(s.Context(), inst, "/huge", 3)
		return string(end) == "end"
	})
	expect := func(inst runtime.Instance, state string, ownLayer int64) {
		for path, want := range map[string]int64{
			"/logs/small": 3, "/logs/link": 3, "/logs/huge": huge + 3, "/huge": ownLayer, "/link": ownLayer, "/logs/pipe": 0, "/logs/stderr": 0, "/no/such": 0,
		} {
			end, size, err := reader.ReadFileEnd(s.Context(), inst, path, 3)
			if want == 0 && !errors.Is(err, fs.ErrNotExist) || want > 0 && (string(end) != "end" || size != want || err != nil) {
				s.Errorf("%s of a %s container: got %q of %d bytes, and %v", path, state, end, size, err)
			}
		}
	}
	expect(inst, "running", huge+3)
	expect(s.stage(rev), "created", 0)
	s.must(s.Stop(s.Context(), inst))
	expect(inst, "stopped", huge+3)
}

func TestLogFilesAreReadInACrashLoopOnPodman_Long(t *testing.T) {
	if !inPodmanHost(t) {
		return
	}
	s := newSerialSite(t)
	c := idle(s.volume("logs", "/logs"))
	c.Command, c.Restart = []string{"sh", "-c", "printf end | tee -a /own >>/logs/mounted; exit 3"}, "unless-stopped"
	inst := s.start(s.revision("web", c))
	lab.Eventually(t, "a restart", func() bool { return s.observe(inst).Restarts > 0 })
	reader := s.fullDriver.(runtime.FileReader)
	for range 20 {
		for _, path := range []string{"/own", "/logs/mounted"} {
			if end, _, err := reader.ReadFileEnd(s.Context(), inst, path, 3); string(end) != "end" || err != nil {
				t.Errorf("%s: got %q and %v", path, end, err)
			}
		}
		if _, _, err := reader.ReadFileEnd(s.Context(), inst, "/no/such", 3); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file: got %v", err)
		}
	}
}
