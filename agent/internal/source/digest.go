package source

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"refit/internal/litter"
)

// A watched path is read at every pass, so one that is too wide must fail instead of stalling it.
const (
	maxTreeEntries = 10_000
	maxTreeBytes   = 1 << 30
)

var (
	errTooManyFiles = fmt.Errorf("more than %d files; watch a narrower path", maxTreeEntries)
	errTooLarge     = errors.New("more than 1 GiB; watch a smaller file, such as a checksum")
)

// Digest returns the SHA-256 of a file's bytes, or of the names and bytes in a folder's tree, or
// "missing". It follows symlinks and leaves out litter. FIFOs and devices count by name only.
func Digest(path string) (string, error) {
	tree, digest, budget := sha256.New(), "", int64(maxTreeBytes)
	err := walkTree(path, func(entry string, mode fs.FileMode) error {
		content := mode.Type().String()
		if mode == absent {
			content = "missing"
		} else if mode.IsRegular() {
			sum, size, err := sumFile(entry, budget)
			if err != nil {
				return err
			}
			content, budget = sum, budget-size
		}
		if entry == path && (mode == absent || mode.IsRegular()) {
			digest = content
		}
		fmt.Fprintf(tree, "%q %s\n", strings.TrimPrefix(entry, path), content)
		return nil
	})
	if err != nil {
		return "", fmt.Errorf("read watched path %s: %w", path, err)
	}
	if digest == "" {
		digest = hex.EncodeToString(tree.Sum(nil))
	}
	return digest, nil
}

func sumFile(path string, limit int64) (sum string, size int64, err error) {
	// The file may have become a FIFO since its stat, and some in /proc block like one.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	_ = file.SetReadDeadline(time.Now().Add(5 * time.Second)) // An ordinary file takes none, and needs none.
	bufferSize := int64(32 << 10)
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return "", 0, errTooLarge
	} else if err == nil {
		bufferSize = min(bufferSize, info.Size()+512) // most are small, and there can be thousands
	}
	hash := sha256.New()
	if size, err = io.CopyBuffer(hash, io.LimitReader(file, limit+1), make([]byte, bufferSize)); err != nil {
		return "", 0, err
	} else if size > limit {
		return "", 0, errTooLarge
	}
	return hex.EncodeToString(hash.Sum(nil)), size, nil
}

// absent is the mode that walkTree gives a path that leads nowhere, or has no stat.
const absent = fs.ModeIrregular

// walkTree visits a path and, in order, all below it, through symlinks. A folder is visited before it is read.
func walkTree(root string, visit func(path string, mode fs.FileMode) error) error {
	w := &treeWalk{visit: visit}
	return w.walk(root, nil)
}

type treeWalk struct {
	visit   func(path string, mode fs.FileMode) error
	entries int
}

func (w *treeWalk) walk(path string, ancestors []fs.FileInfo) error {
	if w.entries++; w.entries > maxTreeEntries {
		return errTooManyFiles
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		return w.visit(path, absent)
	} else if err != nil {
		return errors.Join(err, w.visit(path, absent))
	}
	loops := slices.ContainsFunc(ancestors, func(above fs.FileInfo) bool { return os.SameFile(above, info) })
	if err := w.visit(path, info.Mode()); err != nil || !info.IsDir() || loops {
		return err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if litter.Is(entry.Name()) {
			continue
		}
		if err := w.walk(path+"/"+entry.Name(), append(ancestors, info)); err != nil {
			return err
		}
	}
	return nil
}
