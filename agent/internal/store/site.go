package store

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"refit/internal/statefile"
)

type siteFile struct {
	Directory string `json:"directory"`
	// Host is the name that the site was last deployed as. It may be missing.
	Host string `json:"host,omitempty"`
}

func (s *Store) sitePath() string { return filepath.Join(s.dir, "site.json") }

// Bind notes which directory the site is deployed from, and makes sure that RecordsDir exists.
func (s *Store) Bind(directory string) error {
	return s.amendSite(func(site *siteFile) { site.Directory = directory })
}

// BindHost is Bind, and also notes the host's name. With "", it forgets that.
func (s *Store) BindHost(directory, host string) error {
	return s.amendSite(func(site *siteFile) { site.Directory, site.Host = directory, host })
}

func (s *Store) amendSite(change func(*siteFile)) error {
	if err := statefile.MkdirAll(s.RecordsDir(), 0o700); err != nil {
		return err
	}
	site, err := statefile.Read[siteFile](s.sitePath())
	amended := site
	if change(&amended); err != nil || amended == site {
		return err
	}
	return s.write(s.sitePath(), amended)
}

// Host is the name that the site was last deployed as, or "" if that is not known.
func (s *Store) Host() string {
	site, _ := statefile.Read[siteFile](s.sitePath()) // Bind reports an error
	return site.Host
}

// Directory is the one that the site was last deployed from, or "" if that is not known.
func (s *Store) Directory() string {
	site, _ := statefile.Read[siteFile](s.sitePath()) // Bind reports an error
	return site.Directory
}

// Sites maps each site of a state folder to the directory that it was last deployed from.
func Sites(stateDir string) (map[string]string, error) {
	entries, err := os.ReadDir(stateDir)
	sites := map[string]string{}
	for _, entry := range entries {
		if dir := Open(stateDir, entry.Name()).Directory(); dir != "" {
			sites[entry.Name()] = dir
		}
	}
	return sites, statefile.IgnoreMissing(err)
}

// SiteOf names the site that was last deployed from a directory, or "". It lets refit answer for
// a directory that no longer parses.
func SiteOf(stateDir, directory string) string {
	sites, _ := Sites(stateDir) // an unreadable folder names no site
	var found string
	var newest int64
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		if sites[name] != directory {
			continue
		}
		if info, err := os.Stat(Open(stateDir, name).sitePath()); err == nil && info.ModTime().UnixNano() >= newest {
			found, newest = name, info.ModTime().UnixNano()
		}
	}
	return found
}
