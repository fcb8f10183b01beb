package contract

import (
	"fmt"
	"path"
	"slices"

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
