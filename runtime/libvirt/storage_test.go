package libvirt_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/spec"
)

func (f *fixture) expectStorage(want ...runtime.Storage) {
	f.Helper()
	got, err := f.driver.(runtime.StorageLister).Storage(f.Context(), f.revision())
	f.must(err)
	if !slices.Equal(got, want) {
		f.Fatalf("its storage is %+v, want %+v", got, want)
	}
}

func TestADiskKeepsItsNameAndPathWhileItsPoolIsAway(t *testing.T) {
	f := newFixture(t)
	present := runtime.Storage{Name: "disk " + filepath.Base(f.disk), Path: f.disk}
	missing := present
	missing.Missing = true
	f.expectStorage(missing)
	f.must(f.driver.Stop(t.Context(), f.start()))
	f.expectStorage(present)

	f.must(os.Rename(f.folder, f.folder+".away"))
	f.expectStorage(missing)
	if exists(f.folder) {
		t.Fatal("the listing made the pool's folder")
	}
	f.must(os.Rename(f.folder+".away", f.folder))
	f.expectStorage(present)

	lab.Run(t, "virsh", "pool-destroy", f.pool)
	f.expectStorage(missing)
	lab.Run(t, "virsh", "pool-undefine", f.pool)
	f.expectStorage(missing)

	f.vm.Disk = &spec.Disk{Path: f.folder + "/own.raw", Format: "raw"}
	f.expectStorage(runtime.Storage{Name: "disk " + f.vm.Disk.Path, Path: f.vm.Disk.Path, Missing: true})
}

func TestABaseIsListedAndIsNotFetchedToAPoolThatIsAway(t *testing.T) {
	f := newFixture(t)
	content := make([]byte, 1<<20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }))
	defer server.Close()
	digest := fmt.Sprintf("%x", sha256.Sum256(content))
	f.vm.Disk.Base = spec.Base{URL: server.URL, SHA256: digest}
	f.must(f.driver.Stop(t.Context(), f.start()))

	disk := runtime.Storage{Name: "disk " + filepath.Base(f.disk), Path: f.disk}
	base := runtime.Storage{Name: "base of " + disk.Name, Path: filepath.Join(f.folder, "refit."+f.pool+".base-"+digest+"-url.img")}
	f.expectStorage(disk, base)
	f.must(os.Remove(base.Path))
	base.Missing = true
	f.expectStorage(disk, base)

	f.must(os.Remove(f.disk))
	facts, err := f.driver.(runtime.Resolver).Facts(t.Context(), []runtime.Revision{f.revision()})
	f.must(err)
	f.must(f.driver.(runtime.Fetcher).Fetch(t.Context(), f.revision(), true, func(string) {}))
	if facts[0][runtime.FactImage] != digest || exists(base.Path) {
		t.Errorf("its facts are %v, and the base was fetched: %t", facts[0], exists(base.Path))
	}
}

func TestARevisionWhoseKernelIsGoneIsNotRetained(t *testing.T) {
	f := newFixture(t)
	retainer := f.driver.(runtime.Retainer)
	f.must(retainer.Retained(t.Context(), f.revision()))
	f.vm.Kernel = f.folder + "/vmlinuz-old"
	f.refused(retainer.Retained(t.Context(), f.revision()), "vmlinuz-old does not exist")
}
