package checkout

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"refit/internal/litter"
	"refit/internal/statefile"
)

// Condition is what a checkout's sum says of it.
type Condition int

// The conditions. A checkout that an earlier release made has no sum.
const (
	Unverified Condition = iota
	Intact
	Damaged
)

func (h Home) sumFile(version string) string { return h.Path("sums/" + version) }

// SumFileOf names the file with the sum of a folder, if that is a repository's checkout.
func SumFileOf(realDir string) (string, bool) {
	home, followed := HomeOf(filepath.Dir(realDir), Git)
	return home.sumFile(filepath.Base(realDir)), followed && checkoutPath.MatchString(realDir)
}

// Verifier compares checkouts with their sums. It reads a checkout's files again only if their times or sizes have changed.
type Verifier struct{ stats, sum string }

// Verify tells whether a checkout still has the files that it was made with.
func (v *Verifier) Verify(dir, sumFile string) Condition {
	want, err := os.ReadFile(sumFile)
	if err != nil {
		return Unverified
	}
	stats, err := sumTree(dir, writeStat)
	if err == nil && stats != v.stats {
		v.sum, err = sumTree(dir, writeContent)
	}
	if v.stats = stats; err != nil || v.sum != string(want) {
		v.stats = ""
		return Damaged
	}
	return Intact
}

// Ensure is Switch for a version that can be written again at any time. It repairs the version's
// folder if that is not known to be intact, and reports whether Dir shows other files than before.
func (h Home) Ensure(version string, verifier *Verifier, fill func(dir string) error) (changed bool, err error) {
	folder := h.Path("checkouts/" + version)
	if verifier.Verify(folder, h.sumFile(version)) != Intact {
		if changed, err = h.write(version, folder, fill); err != nil {
			return false, err
		}
	}
	if h.Current() == version {
		return changed, nil
	}
	if info, err := os.Lstat(h.Dir()); err == nil && info.IsDir() { // as a copy that follows links leaves it
		_ = os.RemoveAll(h.Dir()) // or else Switch fails
	}
	return true, h.Switch(version, fill)
}

// write makes or repairs a version's folder. Its sum is there first, so that no reader takes half of a repair for whole.
func (h Home) write(version, folder string, fill func(dir string) error) (changed bool, err error) {
	partial, err := h.fillPartial(fill)
	if err != nil {
		return false, err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	sum, err := sumTree(partial, writeContent)
	if err != nil {
		return false, err
	}
	writeSum := func() error { return statefile.WriteBytes(h.sumFile(version), []byte(sum)) }
	if err := errors.Join(syncTree(partial), writeSum()); err != nil {
		return false, err
	}
	if had, _ := sumTree(folder, writeContent); had == sum { // a failure gives no sum
		return false, nil
	}
	if err := moveInto(partial, folder); err != nil {
		return false, err
	}
	return true, writeSum() // again, to wake who waits for the repair
}

// moveInto puts a tree in the place of another. Folders that both have stay, as containers may have mounted them.
func moveInto(from, to string) error {
	if !isFolder(from) || !isFolder(to) {
		return errors.Join(os.RemoveAll(to), os.Rename(from, to))
	}
	old, err := os.ReadDir(to)
	for _, entry := range old {
		if _, missing := os.Lstat(filepath.Join(from, entry.Name())); missing != nil {
			err = errors.Join(err, os.RemoveAll(filepath.Join(to, entry.Name())))
		}
	}
	fresh, listErr := os.ReadDir(from)
	for _, entry := range fresh {
		err = errors.Join(err, moveInto(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return errors.Join(err, listErr)
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// sumTree hashes what describe writes of each file and link. It leaves out litter, and the folders that Docker makes for mounts.
func sumTree(dir string, describe func(w io.Writer, path string, info fs.FileInfo) error) (string, error) {
	sum := sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || litter.Is(entry.Name()) {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		fmt.Fprintf(sum, "\n%q %s %d ", strings.TrimPrefix(path, dir), info.Mode()&(fs.ModeType|0o100), info.Size())
		return describe(sum, path, info)
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

func writeStat(w io.Writer, path string, info fs.FileInfo) error {
	_, err := fmt.Fprint(w, path, info.ModTime().UnixNano(), ChangeTime(info))
	return err
}

func writeContent(w io.Writer, path string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		target, _ := os.Readlink(path) // anything else counts by its type
		_, err := io.WriteString(w, target)
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
