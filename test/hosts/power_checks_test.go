//go:build long

package hosts

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
)

// These say what must hold after a power cut.

// storedFiles has the content of each file that refit keeps below /var/lib, and the target of each link.
type storedFiles map[string]string

// stored leaves out what may be lost: processes' output, and git's copy of the repository.
func (r *powerRun) stored() storedFiles {
	r.t.Helper()
	archive, err := r.Command(r.t.Context(), "sh", "-ec", "cd /var/lib; tar --create --exclude logs --exclude repository refit*").Output()
	files, entries := storedFiles{}, tar.NewReader(bytes.NewReader(archive))
	for err == nil {
		var entry *tar.Header
		if entry, err = entries.Next(); err == nil {
			var content []byte
			content, err = io.ReadAll(entries)
			files[entry.Name] = entry.Linkname + string(content)
		}
	}
	if !errors.Is(err, io.EOF) {
		r.t.Fatalf("reading the state folder: %v", err)
	}
	return files
}

func (f storedFiles) matching(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool {
		matches, _ := path.Match(pattern, name)
		return !matches
	})
}

// storedData returns the zero value for a missing file.
func storedData[T any](t *testing.T, files storedFiles, name string) T {
	t.Helper()
	var file struct{ Data T }
	if content, found := files[name]; found {
		if err := json.Unmarshal([]byte(content), &file); err != nil {
			t.Fatalf("%s is damaged: %v\n%q", name, err, content)
		}
	}
	return file.Data
}

type storedRef struct{ Hash string }

type storedRecord struct {
	Target          storedRef
	Good            []storedRef
	Paused, Stopped bool
	RolledBackFrom  string `json:"rolled_back_from"`
}

func (r storedRecord) held() bool { return r.Paused || r.Stopped }

func recordFile(workload string) string { return "refit/power/records/" + workload + ".json" }

func (f storedFiles) record(t *testing.T, workload string) storedRecord {
	t.Helper()
	return storedData[storedRecord](t, f, recordFile(workload))
}

func (f storedFiles) workloads() (names []string) {
	for _, file := range f.matching(recordFile("[a-z]*")) {
		names = append(names, strings.TrimSuffix(path.Base(file), ".json"))
	}
	return names
}

type storedLease struct{ Workload, Address string }

func (f storedFiles) leases(t *testing.T) []storedLease {
	t.Helper()
	return storedData[[]storedLease](t, f, "refit-host/leases.json")
}

// checkout returns the folder that the directory shows, or "".
func (f storedFiles) checkout() string {
	for _, link := range f.matching("refit/_git/*/site") {
		return path.Join(path.Dir(link), f[link])
	}
	return ""
}

// expectSame is for a cut after a change has ended. What refit no longer needs may come back.
func (r *powerRun) expectSame(found storedFiles) {
	r.t.Helper()
	for name, want := range r.acknowledged {
		if got, there := found[name]; !there || got != want {
			r.t.Errorf("%s was lost or went back; it has %d bytes, and had %d", name, len(got), len(want))
		}
	}
	if got, want := found.workloads(), r.acknowledged.workloads(); !slices.Equal(got, want) {
		r.t.Errorf("there are records of %q, want %q", got, want)
	}
}

// expectKept is for a cut in the middle of a change. Only what that change concerns may differ, and only by moving on.
func (r *powerRun) expectKept(found storedFiles, change powerChange) {
	t := r.t
	t.Helper()
	departs := func(workload string) bool {
		return strings.HasPrefix(workload, "box") && workload != r.latest().box
	}
	for _, name := range r.acknowledged.workloads() {
		was, is := r.acknowledged.record(t, name), found.record(t, name)
		switch {
		case departs(name):
		case is.Target.Hash == "":
			t.Errorf("the record of %s was lost", name)
		case name == "web" && change.holds:
		case is.Paused != was.Paused || is.Stopped != was.Stopped || !slices.Contains(is.Good, was.Good[0]):
			t.Errorf("the record of %s lost a hold or its last good revision; it was %+v, and is %+v", name, was, is)
		}
	}
	for _, file := range r.acknowledged.matching("refit/power/history/[a-z]*.json") {
		type entry struct{ Time, Action, To, Outcome string }
		const historyLength, entriesOfAChange = 100, 2
		was, is := storedData[[]entry](t, r.acknowledged, file), storedData[[]entry](t, found, file)
		for _, old := range was[max(0, len(was)+entriesOfAChange-historyLength):] {
			if !slices.ContainsFunc(is, func(e entry) bool { return e == old || e.Time == old.Time && old.Outcome == "started" }) {
				t.Errorf("%s lost %+v", file, old)
			}
		}
	}
	for _, lease := range r.acknowledged.leases(t) {
		if !departs(lease.Workload) && !slices.Contains(found.leases(t), lease) {
			t.Errorf("the lease %+v was lost", lease)
		}
	}
	if shown := found.checkout(); shown != r.acknowledged.checkout() && path.Base(shown) != r.latest().id {
		t.Errorf("the directory shows %q, and showed %s", shown, r.acknowledged.checkout())
	}
}

// expectWhole checks each record, each revision that a record names, and the checkout.
func (r *powerRun) expectWhole(found storedFiles) {
	t := r.t
	t.Helper()
	for name := range found {
		if path.Ext(name) == ".json" {
			storedData[json.RawMessage](t, found, name)
		}
	}
	for _, name := range found.workloads() {
		record := found.record(t, name)
		for _, ref := range append(record.Good, record.Target) {
			manifests := found.matching("refit/power/revisions/" + name + "/" + ref.Hash[:8] + "-*/revision.json")
			if len(manifests) == 0 {
				t.Errorf("the revision %.8s of %s was lost", ref.Hash, name)
			}
			for _, manifest := range manifests {
				first, second := found[path.Dir(manifest)+"/files/first"], found[path.Dir(manifest)+"/files/sub/second"]
				if first != second || !slices.ContainsFunc(r.commits, func(c powerCommit) bool { return c.files["text"] == first }) {
					t.Errorf("the files in %s are not whole and of one version; they have %d and %d bytes", path.Dir(manifest), len(first), len(second))
				}
			}
		}
	}
	shown := found.checkout()
	i := slices.IndexFunc(r.commits, func(c powerCommit) bool { return c.id == path.Base(shown) })
	if i < 0 {
		t.Fatalf("the directory shows %q, which is no commit", shown)
	}
	for name, want := range r.commits[i].files {
		if got := found[path.Join(shown, name)]; got != want {
			t.Errorf("%s in %q is not that commit's; it has %d bytes, want %d", name, shown, len(got), len(want))
		}
	}
}

// expectConverged checks that all runs that no hold keeps back, and that the one lease is the container's.
func (r *powerRun) expectConverged() {
	t := r.t
	t.Helper()
	var status struct {
		Workloads []struct {
			Name, State, Reason string
			InSync              bool `json:"in_sync"`
			Addresses           []string
		}
	}
	if err := json.Unmarshal([]byte(r.Sh("refit status -o json")), &status); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, w := range status.Workloads {
		if w.Name != "br0" {
			names = append(names, w.Name)
		}
		record := r.acknowledged.record(t, w.Name)
		if !w.InSync && !record.held() && (record.RolledBackFrom == "" || w.State != "ready") {
			t.Errorf("%s is %s: %s", w.Name, w.State, w.Reason)
		}
		if w.Name == r.latest().box && r.containers {
			if leases := r.acknowledged.leases(t); len(leases) != 1 || leases[0].Workload != w.Name || !slices.Contains(w.Addresses, leases[0].Address) {
				t.Errorf("%s has %q, and the leases are %+v", w.Name, w.Addresses, leases)
			}
		}
	}
	if slices.Sort(names); !slices.Equal(names, []string{r.latest().box, "web"}) {
		t.Errorf("the host has %q in place of %s and web", names, r.latest().box)
	}
}
