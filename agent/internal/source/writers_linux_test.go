package source

import (
	"strings"
	"testing"

	"refit/internal/lab"
)

// followAsAnotherUser gets no leases, like an agent that is neither root nor the files' owner.
func followAsAnotherUser(t *testing.T, dir string) *follower {
	d := Open(dir, "host")
	d.writers.lease = func(string) (open, known bool) { return false, false }
	f := followDirectory(t, d)
	lab.Eventually(t, "the watch", func() bool {
		d.writers.mu.Lock()
		defer d.writers.mu.Unlock()
		return len(d.writers.folders) > 0
	})
	return f
}

func TestAnotherUsersSlowWriteIsAwaited(t *testing.T) {
	for name, want := range map[string]string{"files/app.conf": "halfhalf", "conf.d/new.conf": "onehalfhalf"} {
		_, dir := newSite(t)
		f := followAsAnotherUser(t, dir)
		file := openForEditing(t, dir+"/"+name)
		for range 2 {
			if got := read(f.directory); !strings.HasPrefix(got, "busy: "+file.Name()+" is still open for writing") {
				t.Fatalf("loaded %q", got)
			}
			_, err := file.WriteString("half")
			must(t, err)
		}
		must(t, file.Close())
		f.await(want)
	}
}

func TestAnotherUsersFinishedSaveWaitsForNothing(t *testing.T) {
	for _, save := range []string{
		"printf two > files/app.conf",
		"printf two > files/new; mv files/new files/app.conf",
		"printf two > new; ln -f new files/app.conf",
		"printf two > files/app.conf; touch -c -m -t 200001010000 files/app.conf",
	} {
		_, dir := newSite(t)
		f := followAsAnotherUser(t, dir)
		sh(t, dir, save)
		if got := read(f.directory); got != "two" {
			t.Errorf("after %q, loaded %q", save, got)
		}
	}
}
