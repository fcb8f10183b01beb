package gitrepo

import (
	"slices"
	"testing"
)

func TestASubmodulesURLIsRelativeToItsParents(t *testing.T) {
	for _, tt := range [][3]string{
		{"https://me:token@git.example/ops/site.git", "../lib.git", "https://me:token@git.example/ops/lib.git"},
		{"https://git.example/ops/site/", "../../other/lib", "https://git.example/other/lib"},
		{"https://git.example/site", "../../../elsewhere.example/lib", "https://git.example/elsewhere.example/lib"},
		{"git@git.example:ops/site.git", "../lib.git", "git@git.example:ops/lib.git"},
		{"git@git.example:site.git", "../lib.git", "git@git.example:lib.git"},
		{"file:///srv/site", "./lib", "file:///srv/site/lib"},
		{"/srv/site", "../lib", "/srv/lib"},
		{"/srv/site", "ssh://git.example/lib", "ssh://git.example/lib"},
	} {
		if got := resolveURL(tt[0], tt[1]); got != tt[2] {
			t.Errorf("%s from %s is %s, want %s", tt[1], tt[0], got, tt[2])
		}
	}
}

func TestSubmodulePathsAreReadHoweverTheyAreWritten(t *testing.T) {
	text := "[submodule \"a\"]\r\n\tpath = vendor/a\r\n[submodule \"b\"]\n  Path=\"b #2\"\n[submodule \"c\"]\npath = c d/ ; old\n# path = e\npath = ../f\n"
	if got := SubmodulePaths(text); !slices.Equal(got, []string{"vendor/a", "b #2", "c d"}) {
		t.Errorf("got %q", got)
	}
}
