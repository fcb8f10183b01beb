package contract

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"refit/runtime"
	"refit/spec"
)

func filesAreDelivered(f *fixture) {
	dir := f.harness.FilesDir
	show := serving(fmt.Sprintf(
		`echo "[$(cat %[1]s/app.conf) $(stat -c %%a %[1]s/app.conf) $(cat %[1]s/conf.d/*)]"`, dir))
	folder := spec.File{Path: path.Join(dir, "conf.d"), Folder: true, Mode: 0o755}
	inst := f.start("web", show, f.file("app.conf", "one"), folder, f.file("conf.d/a", "A"), f.file("conf.d/b", "B"))
	f.awaitOutput(inst, "[one 644 AB]")

	private := f.file("app.conf", "two")
	private.Mode = 0o600
	inst = f.replace(inst, f.revision("web", show, private, folder, f.file("conf.d/b", "B")))
	f.awaitOutput(inst, "[two 600 B]")
}

func fileEndIsRead(f *fixture) {
	reader := optional[runtime.FileReader](f)
	inst := f.start("web", serving(fmt.Sprintf(`printf 0123456789 > "%[1]s/log"; echo "<<%[1]s>>"`, f.harness.DataDir)))
	f.awaitOutput(inst, ">>")
	_, dir, _ := strings.Cut(f.logs(inst, runtime.LogOptions{}), "<<")
	dir, _, _ = strings.Cut(dir, ">>")
	for range 2 { // running, and then stopped
		inst = f.observe(inst)
		for limit, want := range map[int]string{0: "", 4: "6789", 100: "0123456789"} {
			if end, size, err := reader.ReadFileEnd(f.ctx(), inst, dir+"/log", limit); string(end) != want || size != 10 || err != nil {
				f.Errorf("while it is %s, got %q of %d bytes and the error %v, want %q of 10", inst.State, end, size, err, want)
			}
		}
		if _, _, err := reader.ReadFileEnd(f.ctx(), inst, dir+"/missing", 4); !errors.Is(err, fs.ErrNotExist) {
			f.Errorf("while it is %s, a missing file gave the error %v", inst.State, err)
		}
		if end, _, err := reader.ReadFileEnd(f.ctx(), inst, dir, 4); err == nil {
			f.Errorf("while it is %s, a folder was read as %q", inst.State, end)
		}
		f.must(f.driver.Stop(f.ctx(), inst))
	}
}

// visiting adds the word to a file in the workload's data, and prints all that are there.
func (f *fixture) visiting(word string) Behaviour {
	return serving(fmt.Sprintf(`printf %[1]s >> "%[2]s/visits"; sync "%[2]s/visits"; echo "[$(cat "%[2]s/visits")]"`,
		word, f.harness.DataDir))
}

// expectStorage checks what a StorageLister says of the data of db.
func (f *fixture) expectStorage(missing bool) {
	f.Helper()
	lister, lists := f.driver.(runtime.StorageLister)
	if !lists {
		return
	}
	all, err := lister.Storage(f.ctx(), f.revision("db", f.visiting("a")))
	f.must(err)
	if len(all) == 0 || slices.ContainsFunc(all, func(s runtime.Storage) bool { return s.Missing }) != missing {
		f.Errorf("its storage is %+v; want some of it missing: %t", all, missing)
	}
}

func dataOutlastsInstances(f *fixture) {
	f.expectStorage(true)
	inst := f.start("db", f.visiting("a"))
	f.awaitOutput(inst, "[a]")
	f.expectStorage(false)
	inst = f.replace(inst, f.revision("db", f.visiting("b")))
	f.awaitOutput(inst, "[ab]")
	f.discard(inst)
	inst = f.start("db", f.visiting("c"))
	f.awaitOutput(inst, "[abc]")
	f.discard(inst)

	purger := optional[runtime.Purger](f)
	_, err := purger.Purge(f.ctx(), false)
	f.must(err)
	inst = f.start("db", f.visiting("d"))
	f.awaitOutput(inst, "[abcd]")
	f.discard(inst)

	removed, err := purger.Purge(f.ctx(), true)
	f.must(err)
	if len(removed) == 0 {
		f.Error("Purge named nothing that it removed")
	}
	f.expectStorage(true)
	f.awaitOutput(f.start("db", f.visiting("e")), "[e]")
}
