package remote

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/google/renameio/v2"

	"refit/internal/statefile"
)

// Prefix is where a host keeps the refit that was brought to it: in lib/refit, with a symlink in bin.
const Prefix = "/usr/local"

// platforms maps what `uname -sm` prints to Go's name for the architecture.
var platforms = map[string]string{
	"Linux x86_64": "amd64", "Linux aarch64": "arm64", "Linux armv7l": "arm", "Linux i686": "386",
	"Linux ppc64le": "ppc64le", "Linux riscv64": "riscv64", "Linux s390x": "s390x",
}

// binary is a build of refit that can be sent.
type binary struct {
	file *os.File
	size int64
	id   string
	sum  func() (string, error)
}

func openBinary(path string) (*binary, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	b := &binary{file: file, size: info.Size()}
	b.sum = sync.OnceValues(func() (string, error) { return b.digest(b.size) })
	// Go puts a digest of the whole build near the start, so a run that sends nothing need not read the rest.
	head, err := b.digest(64 << 10)
	b.id = fmt.Sprintf("%.16s-%d", head, b.size)
	return b, err
}

func (b *binary) content() io.Reader { return io.NewSectionReader(b.file, 0, b.size) }

func (b *binary) digest(length int64) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, io.LimitReader(b.content(), length))
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// binariesBeside finds one for each platform: the program itself, and those beside it with the names that `make dist` gives.
func binariesBeside(program string) map[string]*binary {
	found := map[string]*binary{}
	for platform, arch := range platforms {
		path := siblingFor(program, arch)
		if runtime.GOOS == "linux" && runtime.GOARCH == arch {
			path = program
		}
		if b, err := openBinary(path); err == nil { // a host that needs it says where it belongs
			found[platform] = b
		}
	}
	return found
}

func siblingFor(program, arch string) string {
	return filepath.Join(filepath.Dir(program), "refit-linux-"+arch)
}

// installation is the place of the brought refit on a host.
type installation struct{ prefix string }

func (i installation) link() string   { return filepath.Join(i.prefix, "bin", "refit") }
func (i installation) folder() string { return filepath.Join(i.prefix, "lib", "refit") }

// linked returns the brought refit that the link leads to, or "".
func (i installation) linked() string {
	if target, _ := os.Readlink(i.link()); strings.HasPrefix(target, filepath.Join(i.folder(), "refit-")) {
		return target
	}
	return ""
}

// keep makes a binary the host's refit, and reports whether it was not.
func (i installation) keep(b *binary) (changed bool, err error) {
	path := filepath.Join(i.folder(), "refit-"+b.id)
	_, missing := os.Stat(path)
	if missing == nil && i.linked() == path {
		return false, nil
	}
	if _, err := os.Lstat(i.link()); err == nil && i.linked() == "" {
		return false, fmt.Errorf("%s is in the way, and is no program; remove it, or install refit there", i.link())
	}
	if missing != nil {
		if err := i.write(path, b.content()); err != nil {
			return false, err
		}
	}
	if err := renameio.Symlink(path, i.link()); err != nil {
		return false, err
	}
	i.removeCopies(path)
	return true, statefile.SyncDir(filepath.Dir(i.link()))
}

func (i installation) write(path string, content io.Reader) error {
	if err := statefile.MkdirAll(i.folder(), 0o755); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(i.folder()), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return errors.Join(file.CloseAtomicallyReplace(), statefile.SyncDir(i.folder()))
}

// giveWay removes a brought refit, which would hide an installed one from a shell. It reports whether there was a link.
func (i installation) giveWay() (changed bool, err error) {
	if changed = i.linked() != ""; changed {
		err = os.Remove(i.link())
	}
	i.removeCopies("")
	return changed, err
}

// removeCopies harms no process that runs one.
func (i installation) removeCopies(except string) {
	copies, _ := filepath.Glob(filepath.Join(i.folder(), "refit-*-*")) // the pattern is valid
	for _, path := range copies {
		if path != except {
			_ = os.Remove(path) // it only takes room
		}
	}
}
