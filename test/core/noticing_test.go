package core

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"refit/internal/lab"
)

func TestAnEditToAnyInputReachesItsContainerAndNoOther_Long(t *testing.T) {
	s := newDockerSite(t)
	s.declare(`
vars_files: [globals.yml]
containers:
  other: {extends: container}
  app:
    extends: container
    env_file: app.env
    files:
      /etc/app/copied: {source: copied, mode: "0644", owner: "0:0"}
      /etc/app/folder: {source: folder}
      /etc/app/merged: {merge: [base.ini, override.ini]}
`)
	s.configure("one", "other")
	for name, content := range map[string]string{
		"app.conf": "template-1 {% include 'part.j2' %} {{ word }}", "part.j2": "include-1", "globals.yml": "word: variable-1",
		"app.env": "WORD=env-1", "copied": "source-1", "folder/deep/er/file": "deep-1",
		"base.ini": "[a]\nword = base\n", "override.ini": "[a]\nword = layer-1\n",
	} {
		s.Write(name, content)
	}
	s.OK("deploy")
	s.agent()

	edits := []struct{ file, from, to, query, want string }{
		{"app.conf", "template-1", "template-2", "cat app.conf", "template-2 include-1 variable-1"},
		{"part.j2", "include-1", "include-2", "cat app.conf", "template-2 include-2 variable-1"},
		{"globals.yml", "variable-1", "variable-2", "cat app.conf", "template-2 include-2 variable-2"},
		{"app.env", "env-1", "env-2", "echo $WORD", "env-2"},
		{"copied", "source-1", "source-2", "cat copied", "source-2"},
		{"folder/deep/er/file", "deep-1", "deep-2", "cat folder/deep/er/file", "deep-2"},
		{"override.ini", "layer-1", "layer-2", "grep word merged", "word = layer-2"},
		{"refit.yaml", `"0644"`, `"0600"`, "stat -c %a copied", "600"},
		{"refit.yaml", `"0:0"`, `"33:34"`, "stat -c %u:%g copied", "33:34"},
	}
	for _, edit := range edits {
		s.Edit(edit.file, edit.from, edit.to)
		s.AwaitSync("app")
		expect(t, edit.query, s.docker("exec", s.container("app"), "sh", "-c", edit.query), edit.want)
	}
	expect(t, "starts", len(s.starts("app")), 1+len(edits))
	s.expectStarts("other", "one")
}

func TestAnOptionalLayerComesAndGoesWithItsFolder(t *testing.T) {
	s := newSite(t)
	s.Write("base.ini", "[a]\nb = base\n")
	s.declare(`
processes:
  app:
    extends: process
    files:
      app.conf: {merge: [base.ini, {path: config/app/override.ini, optional: true}]}
`)
	agent := s.agent()
	s.awaitStart("app", "[a] b = base")
	s.Write("config/app/override.ini", "[a]\nb = override\n")
	s.awaitStart("app", "[a] b = override")
	s.settle()

	s.sh("mv site/config away")
	agent.Await("config has gone")
	s.sh("mv away site/config")
	s.settle()
	s.expectStarts("app", "[a] b = base", "[a] b = override")

	s.Remove("config")
	s.awaitStart("app", "[a] b = base")
}

func TestARebaseThatStopsOnAConflictIsNotDeployed(t *testing.T) {
	const git = `cd site; export GIT_CONFIG_GLOBAL=/dev/null GIT_EDITOR=true; git init -qb main
		git config user.name test; git config user.email test@example.invalid
		edit() { printf $1 > app.conf; git add .; git commit -qm $1; }; `
	s := newSite(t)
	s.services("process", "app")
	s.sh(git + "edit base; git checkout -qb side; edit side; git checkout -q main; edit one")
	agent := s.agent()
	s.settle()

	s.sh(git + "! git rebase side")
	agent.Await("git rebase has stopped on a conflict")
	s.Prints(1, "deploy", "app.conf", "`git rebase --continue`")
	s.sh(git + "printf two > app.conf; git add .; git rebase --continue")
	s.awaitStart("app", "two")

	s.configure("<<<<<<< HEAD\none\n=======\nsix\n>>>>>>> side\n", "app")
	agent.Await("markers of a merge conflict in lines 1 to 5")
	s.expectStarts("app", "one", "two")
}

func TestALogUnderAWatchedPathHoldsNoEdit(t *testing.T) {
	s := newSite(t)
	logs := t.TempDir()
	s.configure("one", "app", "other")
	s.declare("processes:\n  app: {extends: process, watch: [" + logs + "]}\n  other: {extends: process}\n")
	agent := s.agent()
	s.settle()

	log, err := os.Create(logs + "/daemon.log")
	must(t, err)
	defer log.Close()
	fmt.Fprintln(log, "started")
	agent.Await("daemon.log is still open for writing")
	s.Prints(0, "status", "daemon.log is still open for writing", "watch a narrower path")
	s.configure("two", "app", "other")
	s.awaitStart("other", "two")
	s.awaitStart("app", "two")
	s.settle()
	s.expectStarts("app", "one", "two")

	must(t, log.Close())
	lab.Eventually(t, "the watched path's change", func() bool { return len(s.starts("app")) == 3 })
}

func TestAnEditIsAppliedHoweverItArrivesAndSoIsTheNext(t *testing.T) {
	t.Parallel()
	const git = "git -C site -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false "
	// Each edit makes app.conf read $new.
	for name, tt := range map[string]struct{ needs, setup, edit string }{
		"renamed over": {edit: `printf $new > site/new; mv site/new site/app.conf`},
		"sed":          {edit: `sed -i "s/.*/$new/" site/app.conf`},
		"rsync":        {needs: "rsync", setup: `cp -R site upstream`, edit: `printf $new > upstream/app.conf; rsync -ac --delete upstream/ site`},
		"git checkout": {
			needs: "git",
			setup: git + `init -q; for v in two six one; do printf $v > site/app.conf; ` + git + `add .; ` + git + `commit -qm $v; ` + git + `branch $v; done`,
			edit:  git + `checkout -q $new`,
		},
		"symlink swapped": {
			setup: `mv site one; ln -s one site`,
			edit:  `cp -R one $new; printf $new > $new/app.conf; ln -sfn $new site`,
		},
		"Kubernetes volume": {
			setup: `mv site ..one; mkdir site; mv ..one site; cd site; ln -s ..one ..data; for f in $(ls ..one); do ln -s ..data/$f; done`,
			edit:  `cd site; old=$(readlink ..data); cp -R $old ..$new; printf $new > ..$new/app.conf; ln -sfn ..$new ..data; rm -r $old`,
		},
		"deleted and made again": {
			setup: `cp -R site pattern`,
			edit:  `printf $new > pattern/app.conf; rm -r site; cp -R pattern site`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath(tt.needs); tt.needs != "" && err != nil {
				t.Skip("needs " + tt.needs)
			}
			s := newSite(t)
			s.services("process", "app", "other")
			s.sh(tt.setup)
			s.agent()
			s.awaitStart("app", "one")
			s.awaitStart("other", "one")
			for _, config := range []string{"two", "six"} {
				s.sh("new=" + config + "; " + tt.edit)
				s.awaitStart("app", config)
			}
			s.settle()
			s.expectStarts("app", "one", "two", "six")
			s.expectStarts("other", "one")
		})
	}
}

func TestEditorsAndPackagersLitterChangesNothing(t *testing.T) {
	s := newSite(t)
	s.configure("one", "app", "canary")
	s.Write("folder/a.conf", "a")
	s.declare(`
processes:
  app: {extends: process, files: {folder: {source: folder}}}
  canary: {extends: process}
`)
	s.OK("deploy")
	s.agent()

	for _, folder := range []string{"", "folder/", "refit.d/"} {
		for _, name := range []string{".a.yaml.swp", "a.yaml~", "#a.yaml#", "a.yaml.dpkg-old", ".git/objects/ab/cdef"} {
			s.Write(folder+name, "{ not: [valid")
		}
		must(t, os.Symlink("me@host.1234", s.Path(folder+".#a.yaml")))
	}
	s.configure("two", "canary")
	s.awaitStart("canary", "two")
	s.settle()
	s.expectStarts("app", "one")
}

func TestNothingIsAppliedWhileAFileIsOpenForWriting(t *testing.T) {
	s := newSite(t)
	s.services("process", "app")
	s.OK("deploy")
	agent := s.agent()

	file, err := os.OpenFile(s.Path("app.conf"), os.O_WRONLY|os.O_TRUNC, 0)
	must(t, err)
	defer file.Close()
	fmt.Fprint(file, "half")
	agent.Await("app.conf is still open for writing")
	deploy := s.Start("deploy")
	deploy.Await("app.conf is still open for writing")
	fmt.Fprint(file, " and half")
	must(t, file.Close())

	expect(t, "deploy's exit status", deploy.Wait().Code, 0)
	s.settle()
	s.expectStarts("app", "one", "half and half")
}

func TestACheckoutOfHundredsOfFilesReplacesEachWorkloadOnce_Long(t *testing.T) {
	s := newSite(t)
	writeAll := func(content string) {
		for i := range 200 {
			s.Write(fmt.Sprintf("folder/%d.conf", i), content)
		}
		s.configure(content, "a", "b")
	}
	writeAll("one")
	s.declare(`
processes:
  a: {extends: process, files: {folder: {source: folder}}}
  b: {extends: process, files: {folder: {source: folder}}}
`)
	s.OK("deploy")
	agent := s.agent()

	s.Write(".git/index.lock", "")
	writeAll("half")
	agent.Await("git holds")
	writeAll("two")
	s.Remove(".git/index.lock")

	s.settle()
	s.expectStarts("a", "one", "two")
	s.expectStarts("b", "one", "two")
}

func TestAnEditWhileTheAgentIsDownIsFoundAtItsStart(t *testing.T) {
	s := newSite(t)
	s.services("process", "app")
	agent := s.agent()
	s.settle()
	agent.Signal(syscall.SIGKILL)
	agent.Wait()

	s.configure("two", "app")
	s.agent()
	s.awaitStart("app", "two")
}

func TestAnEditThatRaisesNoEventIsFoundByTheRescan(t *testing.T) {
	s := newSite(t)
	s.services("process", "app")
	// A write through a hard link is reported only to watchers of the link's folder.
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Link(s.Path("app.conf"), link))
	s.Agent("--rescan", "300ms")
	s.settle()

	must(t, os.WriteFile(link, []byte("two"), 0o644))
	s.awaitStart("app", "two")
}

func TestAMovedImageTagReplacesTheContainer(t *testing.T) {
	s := newDockerSite(t)
	image := s.Name + ":stable"
	s.docker("tag", "busybox:lab", image)
	s.configure("one", "app", "other")
	s.declare("containers:\n  app: {extends: container, image: '" + image + "'}\n  other: {extends: container}\n")
	s.OK("deploy")
	scratch := s.docker("create", "busybox:lab")
	t.Cleanup(func() { s.docker("rm", scratch) })

	s.docker("commit", "--change", "ENV SUFFIX=-rebuilt", scratch, image)
	s.Prints(0, "plan", "its image changed on the host")
	s.agent()
	s.awaitStart("app", "one-rebuilt")
	s.settle()

	s.docker("tag", "busybox:lab", image)
	s.awaitStart("app", "one")
	s.expectStarts("other", "one")
}

func TestARenewedCertificateReplacesTheContainerThatWatchesIt(t *testing.T) {
	s := newDockerSite(t)
	s.sh("mkdir live archive; echo old > archive/cert1.pem; ln -s ../archive/cert1.pem live/cert.pem")
	s.configure("one", "app", "other")
	s.declare(fmt.Sprintf("containers:\n  app: {extends: container, watch: [%s/live]}\n  other: {extends: container}\n", filepath.Dir(s.Dir)))
	s.OK("deploy")
	s.agent()

	s.sh("echo new > archive/cert2.pem; ln -sf ../archive/cert2.pem live/cert.pem")
	s.settle()
	s.expectStarts("app", "one", "one")
	s.expectStarts("other", "one")
	s.Prints(0, "history app", "/live changed on the host")
}
