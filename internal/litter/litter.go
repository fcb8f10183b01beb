// Package litter recognises the files that editors, transfer tools, package managers and version control leave behind.
package litter

import (
	"strings"

	"refit/internal/lazy"
)

func anyOf(patterns ...string) *lazy.Regexp {
	return lazy.MustCompile(`^(?:` + strings.Join(patterns, "|") + `)$`)
}

var names = anyOf(
	`.*~`,                        // backups, and rsync's .~tmp~
	`\..*\.sw[a-px]|.*\.sw[opx]`, // vim's swap files
	`4913`,                       // vim's test of whether it may write here
	`\.#.*|#.*#`,                 // Emacs locks and autosaves
	`sed[0-9A-Za-z]{6}`,          // sed -i
	`.*\.kate-swp|.*___jb_(?:tmp|old|bak)___`,                       // Kate, JetBrains
	`\.goutputstream-.*`,                                            // GNOME
	`\.nfs[0-9a-fA-F]{4,}|\.nfs\.[0-9a-f.]+|\.fuse_hidden[0-9a-f]+`, // deleted, but still open
	`.*\.sync-conflict-\d{8}-\d{6}.*|\.rsync-partial`,               // Syncthing, rsync
	`.*\.(?:dpkg|ucf)-[a-z]+`,                                       // Debian
	`.*\.(?:rpm|pac)(?:new|save|orig)`,                              // RPM, pacman
	`\.git|\.hg|\.svn|\.DS_Store|lost\+found`,                       // other tools' own
	`\.\..+`, // Kubernetes' ..data and the folders it points to
)

var transfers = anyOf(
	`[.~]syncthing[.~].*\.tmp`,             // Syncthing
	`\..*\.unison\.tmp|\.ansible_tmp.+`,    // Unison, Ansible
	`.+\.filepart|\.pureftpd-upload\..+`,   // WinSCP, Pure-FTPd
	`.+\.(?:crdownload|crswap|opdownload)`, // browsers
	`\.(?:com\.google\.Chrome|org\.chromium\.Chromium)\.\w{6}`,
)

// rsyncName is that of a copy of NAME.EXT under way. Its last part is random.
var rsyncName = lazy.MustCompile(`^\.[^.]+\..+\.([0-9A-Za-z]{6})$`)

// Is reports whether a file or folder with this base name should be ignored.
func Is(name string) bool {
	if strings.HasPrefix(name, "sed") && isLowerWord(name) {
		return false // "sediments" fits sed's pattern, but its random names have capitals or digits
	}
	return names.MatchString(name) || IsTransfer(name)
}

// IsTransfer reports whether this is litter that a tool writes a copy to, and then renames.
func IsTransfer(name string) bool {
	match := rsyncName.FindStringSubmatch(name)
	return match != nil && looksRandom(match[1]) || transfers.MatchString(name)
}

func isLowerWord(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' })
}

// words is what a person would write, such as "Sample", "usEast", "prodEU" or "v2Prod".
var words = anyOf(`(?:[A-Z]?[a-z]{2,}|[A-Z]{2,}|[A-Za-z]?\d+)+`)

func looksRandom(word string) bool {
	return word[1:] != strings.ToLower(word[1:]) && word != strings.ToUpper(word) && !words.MatchString(word)
}

var doubtful = anyOf(
	`.+\.(?i:te?mp|part|partial|download|new)(?:[.-]?\w*\d\w*)?`,
	`\..+\.[0-9A-Za-z]{6}|\..+\.~[0-9a-f]+`,          // rsync, Nextcloud
	`sed[a-z]{6}|\.?tmp[.-]?\w{6,}`,                  // sed -i, mktemp
	`\.in\..+`,                                       // lftp, ProFTPD
	`.+-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`, // Cyberduck
)

// MayBe reports whether tools give this name to temporary files, although a real file can have it too.
func MayBe(name string) bool { return doubtful.MatchString(name) }
