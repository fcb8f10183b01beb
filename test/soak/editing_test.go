package soak

import (
	"os"
	"time"
)

// git runs a script in the directory, which is a repository, without the machine's own settings for git.
func (s *soak) git(script string) {
	s.t.Helper()
	s.sh(`export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_NAME=soak GIT_COMMITTER_NAME=soak EMAIL=soak@example.com
		cd ` + s.Dir + "; " + script)
}

// mergeWithConflict leaves conflict markers in the victim's config for a while, and then gives the merge up.
func (s *soak) mergeWithConflict(w *workload) {
	s.git(`git add --all; git commit --quiet --allow-empty --message ours
		tree=$(printf '100644 blob %s\t` + w.name + `.conf\n' "$(echo theirs | git hash-object -w --stdin)" | git mktree)
		git merge --allow-unrelated-histories "$(git commit-tree -m theirs "$tree")" || grep -q '^<<<<<<<' ` + w.name + ".conf")
	s.letPass(2 * time.Second)
	s.git("git merge --abort")
	s.editCanary()
}

// hideLayer takes an optional layer away for 100 ms, as a tool does that deletes a file before it writes the new one.
func (s *soak) hideLayer(*workload) {
	content, err := os.ReadFile(s.Path("override.ini"))
	s.must(err)
	s.Remove("override.ini")
	time.Sleep(100 * time.Millisecond)
	s.Write("override.ini", string(content))
	s.editCanary()
}

// transferFile sends a file of a source folder again, with the same content, by way of a temporary file.
func (s *soak) transferFile(*workload) {
	content, err := os.ReadFile(s.Path("conf.d/a.conf"))
	s.must(err)
	temporary := "conf.d/" + s.pick(".syncthing.a.conf.tmp", ".a.conf.Xk3f9Q")
	s.Write(temporary, string(content))
	s.letPass(1500 * time.Millisecond)
	s.must(os.Rename(s.Path(temporary), s.Path("conf.d/a.conf")))
	s.editCanary()
}
