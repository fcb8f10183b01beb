package source

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"refit/internal/lab"
)

func TestAnEditIsNoticedHoweverItArrivesAndSoIsTheNext(t *testing.T) {
	// Scripts run beside the directory. Each edit makes app.conf read $new.
	for name, tt := range map[string]struct{ setup, edit string }{
		"written in place": {edit: `printf $new > site/files/app.conf`},
		"renamed over":     {edit: `printf $new > site/files/new; mv site/files/new site/files/app.conf`},
		"moved to a backup and written anew": {
			edit: `mv site/files/app.conf site/files/app.conf~; printf $new > site/files/app.conf`,
		},
		"sed -i": {edit: `sed -i~ "s/.*/$new/" site/files/app.conf`},
		"as rsync does, keeping size and time": {
			edit: `cd site/files; printf $new > .app.conf.Xy12zQ; touch -r app.conf .app.conf.Xy12zQ; mv .app.conf.Xy12zQ app.conf`,
		},
		"git checkout": {
			setup: `cd site; git init -q
				for v in two six one; do printf $v > files/app.conf; git add .; git commit -qm $v; git tag $v; done`,
			edit: `git -C site checkout -q $new`,
		},
		"a subfolder exchanged": {
			edit: `mkdir next; printf $new > next/app.conf; mv site/files files.$new; mv next site/files`,
		},
		"the directory exchanged": {
			edit: `cp -R site next; printf $new > next/files/app.conf; mv site site.$new; mv next site`,
		},
		"the directory deleted and made again": {
			setup: `cp -R site pattern`,
			edit:  `rm -r site; cp -R pattern site; printf $new > site/files/app.conf`,
		},
		"the directory's symlink swapped": {
			setup: `mv site one; ln -s "$PWD/one" site`,
			edit:  `cp -R one $new; printf $new > $new/files/app.conf; ln -sfn $new site`,
		},
		"a symlink further up swapped": {
			setup: `mkdir one; mv site one; ln -s one current; ln -s current/site site`,
			edit:  `cp -R one $new; printf $new > $new/site/files/app.conf; ln -sfn $new current`,
		},
		"a Kubernetes volume updated": {
			setup: `mv site ..one; mkdir site; mv ..one site; cd site; ln -s ..one ..data
				for name in refit.yaml files conf.d; do ln -s ..data/$name $name; done`,
			edit: `cd site; old=$(readlink ..data); cp -R $old ..$new; printf $new > ..$new/files/app.conf
				ln -sfn ..$new ..data; rm -r $old`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.HasPrefix(name, "git") {
				needGit(t)
			}
			base, dir := newSite(t)
			sh(t, base, tt.setup)
			f := follow(t, dir)
			f.await("one")
			for _, content := range []string{"two", "six"} {
				sh(t, base, "new="+content+"; "+tt.edit)
				f.await(content)
			}
			write(t, dir+"/files/app.conf", "ten")
			f.await("ten")
		})
	}
}

func TestAnOptionalFileComesAndGoesWithItsFolder(t *testing.T) {
	_, dir := newSite(t)
	f := follow(t, dir)
	for range 2 {
		write(t, dir+"/config/app/override.conf", "+override")
		f.await("one+override")
		must(t, os.RemoveAll(dir+"/config"))
		f.await("one")
	}
}

func TestWhatALookupSearchesIsNoticed(t *testing.T) {
	_, dir := newSite(t)
	write(t, dir+"/refit.yaml", specFile+`      d.conf: {content: "{{ lookup('file', lookup('first_found', ['new/a', 'conf.d/deep/empty.conf'])) }}{{ query('fileglob', 'keys/*') | join }}"}`)
	f := follow(t, dir)
	write(t, dir+"/new/a", "+a")
	f.await("one+a")
	write(t, dir+"/new/a", "+b")
	f.await("one+b")
	write(t, dir+"/keys/k", "")
	f.await("one+bkeys/k")
}

func TestFilesDeepInASourceFolderAreNoticed(t *testing.T) {
	_, dir := newSite(t)
	f := follow(t, dir)
	write(t, dir+"/conf.d/deep/er/new.conf", "+new")
	f.await("one+new")
	write(t, dir+"/conf.d/deep/er/new.conf", "+newer")
	f.await("one+newer")
	must(t, os.Remove(dir+"/conf.d/deep/er/new.conf"))
	f.await("one")
}

func TestADirectoryThatDoesNotExistYetIsAwaited(t *testing.T) {
	base, _ := newSite(t)
	dir := base + "/etc/refit"
	f := follow(t, dir)
	f.await("error: directory " + dir + " does not exist")
	must(t, os.MkdirAll(dir, 0o755))
	f.await("error: directory " + dir + " is empty*")
	sh(t, base, "mv site/* etc/refit")
	f.await("one")
}

func TestAnEditBeforeWatchingBeganIsNoticed(t *testing.T) {
	_, dir := newSite(t)
	f := &follower{t: t, directory: Open(dir, "host")}
	f.load()
	write(t, dir+"/files/app.conf", "two")
	startWatch(t, f.directory, f.load)
	f.await("two")
}

func TestAnEditIsNoticedAlthoughTheEventQueueOverflowed(t *testing.T) {
	var capacity int
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	if _, err := fmt.Sscan(string(limit), &capacity); err != nil || capacity > 100_000 {
		t.Skip("needs an inotify queue of ordinary size")
	}
	_, dir := newSite(t)
	d := Open(dir, "host")
	_, err := d.Load()
	must(t, err)
	var calls atomic.Int32
	flooded := make(chan struct{})
	startWatch(t, d, func() {
		// The first call holds the watch up, so that events pile up behind it.
		if calls.Add(1) == 1 {
			select {
			case <-flooded:
			case <-t.Context().Done():
			}
		}
	})
	write(t, dir+"/files/app.conf", "two")
	lab.Eventually(t, "the first call", func() bool { return calls.Load() == 1 })
	write(t, dir+"/noise", "")
	for range capacity/2 + 2048 {
		must(t, os.Rename(dir+"/noise", dir+"/racket"))
		must(t, os.Rename(dir+"/racket", dir+"/noise"))
	}
	write(t, dir+"/config/app/override.conf", "unseen")
	close(flooded)
	lab.Eventually(t, "a second call", func() bool { return calls.Load() > 1 })
}

func TestARenewedCertificateBehindASymlinkIsNoticed(t *testing.T) {
	base, dir := newSite(t)
	write(t, dir+"/refit.yaml", specFile+"    watch: ["+base+"/live/cert.pem]\n")
	f := follow(t, dir)
	f.await("one missing")
	for i := range 2 {
		name := fmt.Sprintf("cert%d.pem", i)
		write(t, base+"/archive/"+name, name)
		sh(t, base, "mkdir -p live; ln -sf ../archive/"+name+" live/cert.pem")
		f.await(fmt.Sprintf("one %x", sha256.Sum256([]byte(name))))
	}
	write(t, base+"/archive/cert1.pem", "rewritten")
	f.await(fmt.Sprintf("one %x", sha256.Sum256([]byte("rewritten"))))
}

func TestAWatchedFolderIsFollowedThroughItsSymlinks(t *testing.T) {
	base, dir := newSite(t)
	write(t, dir+"/refit.yaml", specFile+"    watch: ["+base+"/live]\n")
	sh(t, base, "mkdir live archive; echo 1 > archive/cert; ln -s ../archive/cert live/cert; ln -s . live/loop")
	f := follow(t, dir)
	for _, edit := range []string{"echo 2 > archive/cert", "mkdir live/sub; echo 1 > live/sub/key", "echo 2 > live/sub/key", "rm archive/cert"} {
		sh(t, base, edit)
		digest, err := Digest(base + "/live")
		must(t, err)
		f.await("one " + digest)
	}
}

// Watch calls only when the footprint has changes, so this needs no waiting for a call not to come.
func TestLitterAndNeighboursAreNoChange(t *testing.T) {
	base, dir := newSite(t)
	d := Open(dir, "host")
	_, err := d.Load()
	must(t, err)
	seen := d.latest.Load().footprint

	for _, name := range []string{
		"neighbour", "site/README.md", "site/.git/objects/ab/cd", "site/.refit.yaml.swp", "site/files/unused.conf",
		"site/conf.d/a.conf~", "site/conf.d/.#a.conf", "site/conf.d/deep/.a.conf.swp", "site/conf.d/a.conf.dpkg-old",
	} {
		write(t, base+"/"+name, "noise")
		if seen.concerns(base + "/" + name) {
			t.Errorf("an event for %s would count as part of a burst", name)
		}
	}
	if changes := seen.changes(); len(changes) > 0 {
		t.Errorf("got the changes %q", changes)
	}
	must(t, os.Chmod(dir+"/files/app.conf", 0o600))
	if changes := seen.changes(); len(changes) != 1 {
		t.Errorf("a new mode gave the changes %q", changes)
	}
}

func TestWhenASeriesOfChangesIsReported(t *testing.T) {
	const ms = time.Millisecond
	for name, tt := range map[string]struct {
		changes, files int
		gap            time.Duration
		want           string
	}{
		"a lone edit, at once":                  {1, 1, 0, "[15ms]"},
		"a file written in pieces, at its end":  {3, 1, 5 * ms, "[25ms]"},
		"200 files, once":                       {200, 200, 5 * ms, "[1.245s]"},
		"a slow series, at its start and end":   {20, 20, 40 * ms, "[15ms 1.01s]"},
		"separate edits of files, each at once": {3, 3, time.Second, "[15ms 1.015s 2.015s]"},
		"constant churn, at bounded intervals":  {700, 700, 10 * ms, "[3s 6s 7.24s]"},
	} {
		t.Run(name, func(t *testing.T) {
			var b burst
			var reports []time.Duration
			var due time.Time
			begin := time.Now()
			for i := range tt.changes {
				now := begin.Add(time.Duration(i) * tt.gap)
				if b.pending() && !due.After(now) {
					reports = append(reports, due.Sub(begin))
					b.reported()
				}
				due = b.add(fmt.Sprint(i%tt.files), now)
			}
			if got := fmt.Sprint(append(reports, due.Sub(begin))); got != tt.want {
				t.Errorf("reported after %s, want %s", got, tt.want)
			}
		})
	}
}

func TestRunningOutOfWatchesNamesTheSysctl(t *testing.T) {
	for errno, sysctl := range map[syscall.Errno]string{
		syscall.ENOSPC: "fs.inotify.max_user_watches",
		syscall.EMFILE: "fs.inotify.max_user_instances",
	} {
		if err := explainLimit(fmt.Errorf("watch /etc: %w", errno)); !strings.Contains(err.Error(), sysctl) {
			t.Errorf("%q does not name %s", err, sysctl)
		}
	}
}

func TestEachPartOfAnAnsibleRepositoryIsNoticed(t *testing.T) {
	_, dir := newSite(t)
	write(t, dir+"/refit.yaml", "inventory: inventory\nfacts: facts\nextra_vars_files: [extra/*.yml]\n"+specFile+
		`      d.conf: {roles: role, content: "{{ groups.all | length }}{{ word | default('') }}{{ ansible_hostname }}"}`)
	write(t, dir+"/inventory/a", "host")
	write(t, dir+"/role/tasks/main.yml", "")
	write(t, dir+"/facts/host.json", `{"hostname": "x"}`)
	f := follow(t, dir)
	for _, step := range [][3]string{
		{"inventory/b", "other", "one2x"},
		{"facts/host.json", `{"hostname": "y"}`, "one2y"},
		{"role/defaults/main.yml", "word: a", "one2ay"},
		{"inventory/group_vars/all/new.yml", "word: b", "one2by"},
		{"host_vars/host", "word: c", "one2cy"},
		{"role/vars/main/new.yml", "word: d", "one2dy"},
		{"extra/new.yml", "word: e", "one2ey"},
	} {
		write(t, dir+"/"+step[0], step[1])
		f.await(step[2])
	}
}
