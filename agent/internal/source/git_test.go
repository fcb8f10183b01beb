package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const commitAll = "git init -q; git add -A; git commit -qm edit; "

// newFollower returns a folder that is a repository with the directory in it, and a follower of that.
// The user's git config is the file .git/user.
func newFollower(t *testing.T) (base string, g *Git) {
	needGit(t)
	base, _ = newSite(t)
	sh(t, base, commitAll)
	t.Setenv("GIT_CONFIG_GLOBAL", base+"/.git/user")
	g = FollowGit(t.TempDir(), base, "", "site")
	g.Host = "host"
	return base, g
}

// synced describes the directory after a Sync, and gives that one's error.
func synced(t *testing.T, g *Git) (directory, problem string) {
	if _, err := g.Sync(t.Context()); err != nil {
		problem = err.Error()
	}
	return read(Open(g.Dir(), "host")), problem
}

func expectSynced(t *testing.T, g *Git, directory, problem string) {
	t.Helper()
	got, said := synced(t, g)
	words, fails := strings.CutPrefix(directory, "error: ")
	if !strings.Contains(got, words) || strings.HasPrefix(got, "error: ") != fails || !strings.Contains(said, problem) || problem == "" && said != "" {
		t.Fatalf("loaded %q after the error %q; want %q after %q", got, said, directory, problem)
	}
}

// addSubmodules puts lib, which has a submodule of its own, into the source folder. Both have relative URLs.
const addSubmodules = `add="git -c protocol.file.allow=always submodule add -q"; mkdir ../inner ../lib
	cd ../inner; printf +inner > a; ` + commitAll + `
	cd ../lib; printf +lib > a; git init -q; $add ../inner inner; ` + commitAll + `
	cd "$OLDPWD/../001"; $add ../lib site/conf.d/lib; ` + commitAll

const allowFiles = "git config -f .git/user protocol.file.allow always; "

func TestSubmodulesAreFetchedAsFarAsGitAllows(t *testing.T) {
	base, g := newFollower(t)
	expectSynced(t, g, "one", "")
	sh(t, base, "printf two > site/files/app.conf; "+addSubmodules)
	expectSynced(t, g, "one", "cannot fetch the submodule site/conf.d/lib from "+filepath.Dir(base)+"/lib")
	sh(t, base, allowFiles)
	expectSynced(t, g, "+lib+inner", "")

	// This version of the protocol gives no commit by its ID.
	sh(t, base, "git config -f .git/user protocol.version 0; cd site/conf.d/lib; printf +new > a; "+commitAll+"cd ../../..; "+commitAll)
	expectSynced(t, g, "+lib+inner", "of the submodule site/conf.d/lib; push it there")
	sh(t, base, "cd site/conf.d/lib; git commit -qm later --allow-empty; git push -q origin HEAD:refs/heads/next")
	expectSynced(t, g, "+new+inner", "")

	sh(t, base, "git config -f .gitmodules submodule.site/conf.d/lib.update none; git commit -qm skip .gitmodules")
	expectSynced(t, g, `error: "conf.d/lib" is a git submodule that has not been fetched`, "")
}

func TestASubmoduleThatCannotBeFetchedHoldsACommitOnlyIfItMayBeNeeded(t *testing.T) {
	base, g := newFollower(t)
	sh(t, base, addSubmodules+"git mv site/conf.d/lib site/theme; "+commitAll)
	expectSynced(t, g, "one", "")
	write(t, base+"/site/refit.d/web.yaml", "containers: {web: {image: web, volumes: ['./theme:/theme:ro']}}")
	sh(t, base, "printf two > site/files/app.conf; "+commitAll)
	expectSynced(t, g, "one", "cannot fetch the submodule site/theme")
}

func TestTheDirectoryMayLieInASubmodule(t *testing.T) {
	base, _ := newFollower(t)
	sh(t, base, allowFiles+"mkdir ../outer; cd ../outer; git init -q; git -c protocol.file.allow=always submodule add -q ../001 part; "+commitAll)
	expectSynced(t, FollowGit(t.TempDir(), filepath.Dir(base)+"/outer", "", "part/site"), "one", "")
}

func TestAnEmptySubmoduleOfAnOrdinaryCloneIsAnError(t *testing.T) {
	base, _ := newFollower(t)
	sh(t, base, addSubmodules+"git clone -q . ../clone")
	if got := read(Open(filepath.Dir(base)+"/clone/site", "host")); !strings.Contains(got, `"conf.d/lib" is a git submodule that has not been fetched`) {
		t.Errorf("loaded %q", got)
	}
}

func TestADamagedMirrorIsFetchedAfresh(t *testing.T) {
	for name, damage := range map[string]string{
		"empty objects":   "find objects -type f -exec sh -c 'rm -f $0; touch $0' {} ';'",
		"missing objects": "rm -rf objects/??",
		"a bad ref":       "echo garbage > refs/refit/followed",
		"a bad config":    "echo '[' > config",
		"a bad HEAD":      ": > HEAD",
		"stale locks":     "touch config.lock HEAD.lock packed-refs.lock shallow.lock refs/refit/followed.lock",
		"a file":          "cd ..; rm -rf repository; touch repository",
	} {
		t.Run(name, func(t *testing.T) {
			base, g := newFollower(t)
			expectSynced(t, g, "one", "")
			sh(t, g.mirror.Dir, damage)
			sh(t, base, "printf two > site/files/app.conf; "+commitAll)
			expectSynced(t, g, "two", "")
		})
	}
}

func TestADamagedCheckoutIsNotUsedAndIsRepairedWithoutTheRemote(t *testing.T) {
	base, g := newFollower(t)
	expectSynced(t, g, "one", "")
	mounted, err := os.Stat(g.Dir() + "/files")
	must(t, err)
	sh(t, base, "mv .git hidden")
	f := follow(t, g.Dir())
	for _, damage := range []string{"printf two > files/app.conf", ": > refit.yaml", "rm -r conf.d", "echo stray > conf.d/stray"} {
		sh(t, g.Dir(), damage)
		f.await("error: the checkout no longer has its commit's files*")
		expectSynced(t, g, "one", "cannot follow")
		f.await("one")
	}
	if now, err := os.Stat(g.Dir() + "/files"); err != nil || !os.SameFile(mounted, now) {
		t.Errorf("a folder that a container may have mounted was replaced: %v", err)
	}
	for _, damage := range []string{"rm site", "rm -r checkouts", "rm site; mkdir site"} {
		sh(t, string(g.home), damage)
		expectSynced(t, g, "one", "cannot follow")
	}
}

func TestACheckoutOfAnEarlierReleaseIsUsedAndGetsItsSubmodules(t *testing.T) {
	base, g := newFollower(t)
	sh(t, base, allowFiles+addSubmodules)
	expectSynced(t, g, "+lib+inner", "")
	sh(t, string(g.home), "rm -r sums site/conf.d/lib; mkdir site/conf.d/lib")
	if got := read(Open(g.Dir(), "host")); got != "one" {
		t.Errorf("loaded %q", got)
	}
	expectSynced(t, g, "+lib+inner", "")
}
