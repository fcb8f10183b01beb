//go:build linux

package system

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"refit/runtime"
	"refit/spec"
)

var fileTests = []hostTest{
	{"removal puts back every sort of original", originalsComeBack},
	{"modes and owners follow what was written, and else the host", modesAndOwners},
	{"a dropped file is put back", droppedFileComesBack},
	{"a shared folder goes with its last user", sharedFolderGoesLast},
	{"drift is named and repaired, and an edit is kept", driftIsRepaired},
	{"copies of edits are bounded", copiesAreBounded},
	{"an ACL and a mended label outlast a change", attributesOutlastAChange},
	{"a change that fills the disk is undone", fullDiskIsUndone},
	{"what cannot be replaced is refused", obstaclesAreRefused},
	{"another user's symlink is not followed", onlyRootsSymlinksAreFollowed},
	{"a path has one owner", pathHasOneOwner},
	{"a plan gets only public bytes", overwritesKeepSecrets},
	{"a check sees the new files and the host does not", checkSeesItsOwnFiles},
	{"a change that was cut off is finished or undone", interruptedChange},
	{"apply runs after each write, within its deadline", applyRuns},
}

const listing = `find . -mindepth 1 \( -type d -printf '%p %m %U:%G\n' -o -printf '%p %y %m %U:%G %T@ %l\n' \) | sort; find . -type f | sort | xargs -r cat`

func (f *fixture) xattr(name, attribute string) string {
	value := make([]byte, 256)
	n, _ := unix.Lgetxattr(f.dir+"/"+name, attribute, value)
	return string(value[:max(n, 0)])
}

func originalsComeBack(f *fixture) {
	f.sh("echo old >a; chown 12:34 a; chmod 4750 a; touch -d 2020-02-02 a; echo aim >target; ln -s target link; mkdir -m 750 had")
	const label = "system_u:object_r:etc_t:s0\x00"
	check(f.T, errors.Join(unix.Setxattr(f.dir+"/a", "user.note", []byte("kept"), 0), unix.Setxattr(f.dir+"/a", labelXattr, []byte(label), 0)))
	before := f.sh(listing)

	had := spec.File{Path: f.dir + "/had", Folder: true, Mode: 0o755}
	f.write(f.file("a", "A"), had, f.file("had/b", "B"), f.file("link", "L"), f.file("made/deep/c", "C"))
	f.expect("cat a had/b link made/deep/c target; stat -c %a had made/deep", "ABLCaim\n750\n755")
	if got := f.xattr("a", labelXattr); got != label {
		f.Errorf("the new file has the label %q", got)
	}
	f.write(f.file("a", "second"), f.file("link", "L"), f.file("made/deep/c", "C"))

	f.remove()
	f.expect(listing, before)
	if f.xattr("a", "user.note") != "kept" || f.xattr("a", labelXattr) != label {
		f.Error("the original came back without its attributes")
	}
	_, err := f.Purge(f.Context(), false)
	check(f.T, err)
	f.expect("find "+hostDir+" -maxdepth 1 -name $S", "")
}

// The lab's kernel has no SELinux, so a script stands in for the policy.
func newFilesAreLabelled(f *fixture) {
	defer func(real string) { selinuxFile = real }(selinuxFile)
	selinuxFile = "/usr/local/sbin/matchpathcon"
	check(f.T, os.WriteFile(selinuxFile, []byte("#!/bin/sh\necho u:r:$4_${5##*/}:s0\n"), 0o755))
	f.write(f.file("made/a", "A"))
	if got := f.xattr("made", labelXattr) + f.xattr("made/a", labelXattr); got != "u:r:dir_made:s0\x00u:r:file_a:s0\x00" {
		f.Errorf("the folder and the file have the labels %q", got)
	}
}

func modesAndOwners(f *fixture) {
	f.sh("touch private public stated; chown 12:34 private; chmod 600 private stated")
	secret := func(name string) spec.File {
		file := f.file(name, "password")
		file.Secret = true
		return file
	}
	stated, named, both := f.file("stated", ""), f.file("named", ""), f.file("both", "")
	stated.KeepMode, stated.Owner, named.OwnerName, both.OwnerName = false, &spec.Owner{UID: 5, GID: 6}, "sync", "daemon:adm"
	f.write(both, named, f.file("new", ""), secret("new-secret"), f.file("private", "x"), secret("public"), stated)
	f.expect("stat -c '%n %a %u:%g' *", "both 644 1:4\nnamed 644 4:65534\nnew 644 0:0\nnew-secret 600 0:0\nprivate 600 12:34\npublic 640 0:0\nstated 644 5:6")
	f.expect("stat -c %a "+hostDir+" "+hostDir+"/$S", "711\n700")

	named.OwnerName, both.OwnerName = "nobody-here", "root:no-group"
	f.expectRefusal(`no user "nobody-here"`, spec.System{}, named)
	f.expectRefusal(`no group "no-group"`, spec.System{}, both)
}

func droppedFileComesBack(f *fixture) {
	f.sh("echo old >a")
	f.write(f.file("a", "A"), f.file("b", "B"), f.file("made/c", "C"), f.file("used/d", "D"))
	f.sh("touch used/theirs")
	f.write(f.file("b", "B"))
	f.expect("cat a; find . | sort | xargs", "old\n. ./a ./b ./used ./used/theirs")

	f.sh("echo later >a")
	f.remove()
	f.expect("cat a", "later")
}

func sharedFolderGoesLast(f *fixture) {
	other := newFixture(f.T)
	f.write(f.file("made/a", "A"))
	other.write(f.file("made/b", "B"))
	f.remove()
	f.expect("ls made", "b")
	other.remove()
	f.expect("ls -A", "")
}

func driftIsRepaired(f *fixture) {
	file := f.file("a", "ours")
	for _, drift := range [][2]string{
		{"", ""},
		{"printf mine >a", "/a was edited on the host"},
		{"chmod 666 a", "/a has mode 0666 on the host, not 0644"},
		{"chown 7 a", "/a has owner 7:0 on the host, not 0:0"},
		{"rm a", "/a was deleted on the host"},
		{"ln -sf elsewhere a", "/a is no longer a regular file"},
	} {
		if inst := f.write(file); inst.Stale != "" {
			f.Fatalf("a repaired file is stale: %s", inst.Stale)
		}
		f.expect("cat a; stat -c ' %a %u' a", "ours 644 0")
		f.sh(drift[0])
		if stale := f.list()[0].Stale; !strings.Contains(stale, drift[1]) {
			f.Errorf("after `%s` it is stale with %q, want %q", drift[0], stale, drift[1])
		}
	}
	f.write(file)
	f.sh("printf last >a")
	f.remove()
	kept := "find " + f.store.dir() + " -type f | sort | xargs cat"
	_, err := f.Purge(f.Context(), false)
	check(f.T, err)
	f.expect(kept, "minelast")
	if purged, err := f.Purge(f.Context(), true); err != nil || len(purged) != 1 {
		f.Errorf("purged %q with the error %v", purged, err)
	}
	f.expect("find "+hostDir+" -maxdepth 1 -name $S", "")
}

func copiesAreBounded(f *fixture) {
	f.sh("ln -s . link")
	file, other := f.file("link/a", "ours"), f.file("other", "ours")
	edit := func(name string, word any) {
		check(f.T, os.WriteFile(f.dir+"/"+name, fmt.Append(nil, word, " "), 0o644))
		rec, err := f.store.read("w")
		check(f.T, errors.Join(err, f.store.putFiles(rec, rec.instance(rec.Current).Files)))
	}
	f.write(file, other)
	edit("other", "precious")
	for _, word := range []any{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 11, 10} {
		edit("a", word)
	}
	f.expect("find "+f.store.editedDir("w")+" -type f | sort | xargs cat; ls "+f.store.editedDir("w")+" | wc -l", "precious 2 3 4 5 6 7 8 9 11 10 11")

	f.sh("rm a")
	if edited := f.list()[0].Edited; !slices.Equal(edited, []string{file.Path}) {
		f.Errorf("it lists %q as edited, want the destination as it was written", edited)
	}
}

func attributesOutlastAChange(f *fixture) {
	// This is how the kernel stores u::rw,u:7:r,g::-,m::r,o::-.
	const none = "\xff\xff\xff\xff"
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00" + none + "\x02\x00\x04\x00\x07\x00\x00\x00" + "\x04\x00\x00\x00" + none + "\x10\x00\x04\x00" + none + "\x20\x00\x00\x00" + none
	set := func(name, attribute, value string) {
		check(f.T, unix.Setxattr(f.dir+"/"+name, attribute, []byte(value), 0))
	}
	f.sh("touch kept stated")
	set("kept", aclXattr, acl)
	set("stated", aclXattr, acl)
	set("kept", labelXattr, "wrong")
	stated := f.file("stated", "1")
	stated.KeepMode = false
	f.write(f.file("kept", "1"), stated)
	set("kept", labelXattr, "mended")
	f.write(f.file("kept", "2"), stated)
	f.sh("echo mine >new; mv new kept")
	set("kept", labelXattr, "from-a-home-folder")
	f.write(f.file("kept", "2"), stated)
	if f.xattr("kept", aclXattr) != acl || f.xattr("stated", aclXattr) != "" || f.xattr("kept", labelXattr) != "mended" {
		f.Errorf("the files have the ACLs %q and %q, and the label %q", f.xattr("kept", aclXattr), f.xattr("stated", aclXattr), f.xattr("kept", labelXattr))
	}
	f.remove()
	if f.xattr("kept", aclXattr) != acl || f.xattr("stated", aclXattr) != acl {
		f.Error("an original came back without its ACL")
	}
}

func fullDiskIsUndone(f *fixture) {
	f.sh("mkdir fs; mount -t tmpfs -o size=64k none fs")
	old := []spec.File{f.file("fs/a", "1"), f.file("fs/b", "1"), f.file("fs/dropped", "1")}
	f.write(old...)
	staged, err := f.Stage(f.Context(), revision(spec.System{}, f.file("fs/a", "2"), f.file("fs/b", strings.Repeat("2", 100<<10))))
	check(f.T, err)
	if err := f.Activate(f.Context(), staged); err == nil || !strings.Contains(err.Error(), "/fs/b: no space left") {
		f.Errorf("got the error %v, want it to name the file", err)
	}
	f.write(old...)
	f.expect("ls -A fs | xargs; cat fs/*", "a b dropped\n111")
}

func obstaclesAreRefused(f *fixture) {
	f.sh(`mkdir folder ro fs; mkfifo pipe; touch plain mounted; mount --bind plain mounted; mount -t tmpfs -o ro none ro
		mount -t tmpfs none fs; touch fs/fixed; truncate -s 300M fs/huge; ln -s . again`)
	fixed, err := os.Open(f.dir + "/fs/fixed")
	check(f.T, err)
	defer fixed.Close()
	const immutable = 0x10
	check(f.T, unix.IoctlSetPointerInt(int(fixed.Fd()), unix.FS_IOC_SETFLAGS, immutable))
	for name, want := range map[string]string{
		"folder": "is a folder", "pipe": "is a device, a socket or a pipe", "mounted": "is a mount", "plain/below": "plain is no folder",
		"ro/new/a": "read-only file system", "fs/fixed": "chattr", "fs/huge": "over 256 MiB",
	} {
		f.expectRefusal(want, spec.System{}, f.file(name, "new"))
	}
	f.expectRefusal("are one file on this host", spec.System{}, f.file("again/plain", ""), f.file("plain", ""))
	if instances := f.list(); len(instances) > 0 {
		f.Errorf("a refusal left %+v", instances)
	}
}

func onlyRootsSymlinksAreFollowed(f *fixture) {
	f.sh("mkdir real home home/sub; ln -s real roots; ln -s ../real home/link; chown nobody home")
	f.write(f.file("home/sub/a", "A"), f.file("roots/b", "B"))
	f.expect("cat real/b", "B")
	f.expectRefusal("a user other than root could have made", spec.System{}, f.file("home/link/c", "C"))

	// The user swaps a folder for a symlink once the file is refit's.
	f.sh("mv home/sub home/away; ln -s ../real home/sub; echo theirs >real/a")
	inst := f.list()[0]
	if err := f.Remove(f.Context(), inst); err == nil || !strings.Contains(inst.Stale, "symlink") {
		f.Errorf("it is stale with %q, and its removal gave the error %v", inst.Stale, err)
	}
	f.expect("cat real/a; rm home/sub", "theirs")
	f.remove()
}

func pathHasOneOwner(f *fixture) {
	other := newFixture(f.T)
	f.sh("ln -s . alias")
	late, err := other.Stage(f.Context(), revision(spec.System{}, f.file("a", "theirs")))
	check(f.T, err)
	f.write(f.file("a", "ours"))

	want := "/a belongs to the workload w of site " + f.store.site
	other.expectRefusal(want, spec.System{}, f.file("alias/a", "theirs"))
	if err := other.Activate(f.Context(), late); err == nil || !strings.Contains(err.Error(), want) {
		f.Errorf("an instance that was staged before gave the error %v", err)
	}
	other.remove()
	f.expect("cat a", "ours")
	findings, err := other.Examine(f.Context(), runtime.Exam{})
	if err != nil || !slices.ContainsFunc(findings, func(found runtime.Finding) bool { return strings.Contains(found.Text, f.store.site) }) {
		f.Errorf("doctor does not name the unknown site: %+v, %v", findings, err)
	}
	f.remove()
	other.write(f.file("a", "theirs"))
}

func overwritesKeepSecrets(f *fixture) {
	f.sh("mkdir -m 700 closed; for n in closed/a private public same secret; do printf old >$n; done; chmod 640 private")
	secret := f.file("secret", "new")
	secret.Secret = true
	files := []spec.File{f.file("closed/a", "new"), f.file("new", "new"), f.file("private", "new"), f.file("public", "new"), f.file("same", "old"), secret}
	expect := func(want map[string]string) {
		f.Helper()
		overwrites, err := f.Overwrites(f.Context(), revision(spec.System{}, files...))
		check(f.T, err)
		got := map[string]string{}
		for _, o := range overwrites {
			got[strings.TrimPrefix(o.Path, f.dir+"/")] = map[bool]string{true: "private"}[o.Private] + string(o.Content)
		}
		if !reflect.DeepEqual(got, want) {
			f.Errorf("got %q, want %q", got, want)
		}
	}
	expect(map[string]string{"closed/a": "private", "new": "", "private": "private", "public": "old", "secret": "private"})
	f.write(files...)
	expect(map[string]string{})

	// The edited file still has the secret that the next revision lacks.
	f.sh("printf ! >>public; printf ! >>secret; chmod 644 secret")
	files[5].Secret = false
	expect(map[string]string{"public": "new!", "secret": "private"})
}

func checkSeesItsOwnFiles(f *fixture) {
	f.sh("mkdir d d/mount; echo host >d/original; echo theirs >d/theirs; ln -s theirs d/link; mount -t tmpfs none d/mount; echo mounted >d/mount/m")
	f.write(f.file("d/changed", "old\n"), f.file("d/dropped", "old\n"), f.file("d/original", "old\n"))
	before := f.sh(listing)
	added, top := f.file("d/added", "added\n"), "/"+f.store.site
	added.KeepMode, added.Mode, added.OwnerName = false, 0o640, "daemon"
	rev := revision(spec.System{}, added, f.file("d/changed", "new\n"), f.file("made/deep/a", "deep\n"), f.file(top+"/a", "top\n"))

	script := "cd " + f.dir + "; grep -R . d made | sort; cat " + top + "/a; stat -c '%a %u' d/added; nsenter -t 1 -m cat $PWD/d/changed"
	result, err := f.Check(f.Context(), rev, []string{"sh", "-c", script}, time.Minute)
	want := "d/added:added\nd/changed:new\nd/link:theirs\nd/mount/m:mounted\nd/original:host\nd/theirs:theirs\nmade/deep/a:deep\ntop\n640 1\nold\n"
	if err != nil || result != (runtime.Result{Output: want}) {
		f.Errorf("got %+v and the error %v, want\n%s", result, err, want)
	}
	f.expect(listing, before)
	f.expect("test ! -e "+top+"; grep -c refit-check /proc/1/mounts /proc/$PPID/mounts | grep -v :0 || true", "")

	result, err = f.Check(f.Context(), revision(spec.System{}), []string{"no-such-program"}, time.Minute)
	if err != nil || result.ExitCode != runtime.ExitNotFound || !strings.Contains(result.Output, "installs no packages") {
		f.Errorf("a missing program gave %+v and the error %v", result, err)
	}
}

// Each round goes one write further into a change, as a refit that was killed there would have.
func interruptedChange(f *fixture) {
	f.sh("echo host >a; echo host >c")
	before, next := f.sh(listing), []spec.File{f.file("b", "2"), f.file("c", "2"), f.file("made/d", "2")}
	for round := range 2 * (len(next) + 1) {
		f.write(f.file("a", "1"), f.file("b", "1"))
		staged, err := f.Stage(f.Context(), revision(spec.System{}, next...))
		check(f.T, err)
		rec, inst, err := f.find(staged)
		check(f.T, errors.Join(err, f.claim(f.Context(), rec, inst, 0)))
		for _, file := range inst.Files[:round/2] {
			check(f.T, f.store.putFile(rec, file.Path, file.node, false))
		}
		f.sh("touch " + (&place{name: "c"}).temporary())
		if stale := f.list()[1].Stale; stale == "" {
			f.Fatalf("after %d files, the change passes for finished", round/2)
		}
		if round%2 == 0 {
			f.write(next...)
			f.expect("cat a b c made/d; echo; ls -A | xargs", "host\n222\na b c made")
		}
		f.remove()
		f.expect(listing, before)
		f.expect("ls "+f.store.dir(), "_content")
	}
}

func applyRuns(f *fixture) {
	f.sh("echo host >a")
	apply := spec.System{Apply: []string{"sh", "-c", "cd " + f.dir + "; cat a | tee -a seen; ! grep -q bad a"}}
	if inst := f.deploy(apply, f.file("a", "good\n")); inst.State != runtime.Running || inst.Health != runtime.Healthy {
		f.Errorf("got %+v, want it healthy at once", inst)
	}
	inst := f.deploy(apply, f.file("a", "bad\n"))
	var output strings.Builder
	check(f.T, f.Logs(f.Context(), inst, runtime.LogOptions{}, &output))
	if inst.State != runtime.Exited || inst.HowItEnded() != "its apply, `sh`, exited with code 1" || output.String() != "bad\n" {
		f.Errorf("got %+v with the output %q", inst, &output)
	}
	f.remove()
	f.expect("cat seen", "good\nbad\nhost")

	rev := revision(spec.System{Apply: []string{"sh", "-c", "sleep 3600 & wait"}}, f.file("a", "slow"))
	rev.Timeout = 100 * time.Millisecond
	inst, err := f.Stage(f.Context(), rev)
	check(f.T, errors.Join(err, f.Activate(f.Context(), inst)))
	if ending := f.list()[0].Ending; !strings.Contains(ending, "did not end within 100ms") {
		f.Errorf("an apply that hangs ended with %q", ending)
	}
	if err := f.Remove(f.Context(), inst); err == nil || len(f.list()) > 0 {
		f.Errorf("got the error %v and the instances %+v, want it gone and the failure told", err, f.list())
	}
	f.expect("cat a", "host")
}
