// Package source reads specs from a directory, and tells when to read again.
package source

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"refit/internal/checkout"
	"refit/renderers"
	"refit/spec"
)

const (
	// maxAttempts bounds how often a load starts over because a file changed under it.
	maxAttempts = 3
	// copyTime is how long a file that is being written holds the whole directory, as it may be one of
	// several that are being copied. After that it holds only the workloads that use it.
	copyTime = 3 * time.Second
)

// Directory is a source of specs. It is safe for concurrent use, with one Watch at a time.
type Directory struct {
	dir, host            string
	render               func(fsys fs.FS, host string) (*renderers.Site, error)
	settleTime, copyTime time.Duration
	writers              writers

	// latest is what Watch goes by, and loaded wakes it.
	latest atomic.Pointer[loadResult]
	loaded chan struct{}

	mu sync.Mutex
	// settled is the footprint of the last load that was not busy, and busySince is when loads began to be.
	settled   *footprint
	busySince time.Time
	settling  settling
	verifier  checkout.Verifier
	// inputs and bridges are as they were last rendered. Waits go by them.
	inputs  inputs
	bridges []spec.Bridge
	// watched paths stay while the spec is invalid, as the last valid one is still in force.
	watched map[string]*watchedPath
	// reusable is nil unless the settled load's site is valid for as long as its files do.
	reusable *rendering
	// early is what renderEarly has made for the next load, or nil.
	early *rendering
	// workloads are those of the last settled load, by name.
	workloads map[string]*renderers.Workload
}

// loadResult is what one load saw. It does not change once it is published.
type loadResult struct {
	footprint *footprint
	// watched has the footprints of the watched paths.
	watched []*footprint
	// blockers are those of a busy load, or of its waits.
	blockers []*blocker
	waits    []Wait
}

func (r *loadResult) wait(b *blocker, wait Wait) {
	wait.Reason = b.reason
	r.blockers, r.waits = append(r.blockers, b), append(r.waits, wait)
}

// Open returns a source, and does not touch the disk. dir is absolute, and may be or pass through a symlink.
func Open(dir, host string) *Directory {
	d := &Directory{
		dir: dir, host: host, render: renderers.Render, settleTime: settleTime, copyTime: copyTime,
		loaded: make(chan struct{}, 1), settled: newFootprint(), inputs: inputs{},
	}
	d.latest.Store(&loadResult{footprint: d.settled})
	return d
}

// WithKey has secrets decrypted with the key in a file, which each Load reads anew, and SOPS files with any key that sops finds.
func (d *Directory) WithKey(keyFile string) *Directory {
	d.render = renderers.NewKeys(keyFile, true).Render
	return d
}

// Load is Read without the waits.
func (d *Directory) Load() (*renderers.Site, error) {
	site, _, err := d.Read()
	return site, err
}

// Read renders the directory as it is now, unless every byte is as last time. The site is never nil. With a *BusyError
// it is empty, as what was read may be half of a change. The waits name the parts of it for which the same holds.
// Loads share their workloads, so a caller that wants to change one puts a copy in its place.
func (d *Directory) Read() (*renderers.Site, []Wait, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	result := &loadResult{}
	defer d.publish(result)
	read, busy := d.readWhole(result)
	if busy == nil {
		d.settled, d.busySince = result.footprint, time.Time{}
		busy = d.awaitPassingChanges(read, result)
	} else if d.busySince.IsZero() {
		d.busySince = time.Now()
	}
	if busy != nil {
		result.blockers, result.waits = append(result.blockers, busy), nil
		read = &rendering{site: &renderers.Site{}, err: &BusyError{Reason: busy.reason, Lasting: busy.lasting}}
	}
	d.readWatched(read, result)
	return copyOf(read.site), result.waits, read.err
}

// readWhole renders until no file has changed meanwhile, or returns why it cannot.
func (d *Directory) readWhole(result *loadResult) (*rendering, *blocker) {
	early := d.early
	d.early = nil
	if r := d.reusable; r != nil && gitBlocker(r.root, r.seen) == nil && r.holds() {
		result.footprint = r.seen
		return r, nil
	}
	d.reusable = nil
	for attempt := 1; ; attempt++ {
		r := early
		if attempt > 1 || r == nil || !r.selfContained() || !r.holds() {
			r = d.renderNow()
		}
		seen := r.seen
		*result = loadResult{footprint: seen}

		// In this order, a writer is either still at work or has left a change to be found.
		if busy := gitBlocker(r.root, seen); busy != nil {
			return nil, busy
		}
		if busy := d.awaitWriters(r, result); busy != nil {
			return nil, busy
		}
		changes := seen.changes()
		if len(changes) > 0 && attempt < maxAttempts {
			continue
		}
		for _, path := range changes {
			if busy := d.holdUsers(r, path, r.users()[path], churn(path), result); busy != nil {
				return nil, busy
			}
		}
		if r.selfContained() && len(result.waits) == 0 {
			d.reusable = r
		}
		d.shareUnchanged(r.site)
		return r, nil
	}
}

// renderEarly renders during the quiet period, so that the load after it has only to check that nothing has changed since.
// It does so once for each load, and not for a site whose rendering could not be reused.
func (d *Directory) renderEarly() {
	if !d.mu.TryLock() {
		return // a load is under way
	}
	defer d.mu.Unlock()
	if d.reusable != nil && d.early == nil {
		d.early = d.renderNow()
	}
}

func (d *Directory) renderNow() *rendering {
	r := &rendering{seen: newFootprint(), contents: newContents()}
	r.root = r.seen.resolve("/", d.dir)
	r.site, r.err = d.renderFrom(r.root, r.seen, r.contents)
	r.users = sync.OnceValue(func() map[string][]string { return d.inputs.users(r) })
	return r
}

// shareUnchanged puts the last load's workloads in place of those that are the same. The agent holds on to
// a workload until it is edited, and would otherwise keep each twice.
func (d *Directory) shareUnchanged(site *renderers.Site) {
	last := d.workloads
	d.workloads = make(map[string]*renderers.Workload, len(site.Workloads))
	for i, w := range site.Workloads {
		if reflect.DeepEqual(w, last[w.Name]) {
			site.Workloads[i] = last[w.Name]
		}
		d.workloads[w.Name] = site.Workloads[i]
	}
}

// renderFrom reads the real folder, so that a symlink swapped meanwhile cannot mix two releases.
func (d *Directory) renderFrom(realDir string, seen *footprint, read *contents) (*renderers.Site, error) {
	info, err := os.Stat(realDir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &renderers.Site{}, fmt.Errorf("directory %s does not exist", d.dir)
	case err == nil && !info.IsDir():
		return &renderers.Site{}, fmt.Errorf("%s is not a directory", d.dir)
	}
	if sumFile, followed := checkout.SumFileOf(realDir); followed {
		seen.resolve("/", sumFile) // which is written anew when the checkout has been repaired
		if d.verifier.Verify(realDir, sumFile) == checkout.Damaged {
			return &renderers.Site{}, errors.New("the checkout no longer has its commit's files; the agent restores them when it next fetches")
		}
	}
	root, err := os.OpenRoot(realDir)
	if err != nil {
		return &renderers.Site{}, err
	}
	defer root.Close()

	site, err := d.render(&recordingFS{files: root.FS(), dir: realDir, seen: seen, contents: read}, d.host)
	if site == nil {
		site = &renderers.Site{}
	}
	checkout.Note(site, d.dir, realDir)
	if err != nil && listing(realDir) == "" {
		err = fmt.Errorf("directory %s is empty; if it is a mount point, is it mounted?", d.dir)
	}
	return site, err
}

func (d *Directory) publish(r *loadResult) {
	d.latest.Store(r)
	select {
	case d.loaded <- struct{}{}:
	default:
	}
}

// SiteName reads only the name of a directory's site.
func SiteName(dir string) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	return spec.SiteName(root.FS())
}

// Abandoned reports whether a site's directory is gone, or has become another's. One that only does not parse is neither.
func Abandoned(site, dir string) bool {
	named, err := SiteName(dir)
	_, yaml := os.Stat(filepath.Join(dir, "refit.yaml"))
	_, yml := os.Stat(filepath.Join(dir, "refit.yml"))
	return err == nil && named != site || yaml != nil && yml != nil
}

// rendering is a load's result, kept because rendering is most of what an idle agent's rescan would cost.
type rendering struct {
	root     string
	site     *renderers.Site
	err      error
	seen     *footprint
	contents *contents
	// users is worked out when a wait first needs it.
	users func() map[string][]string
}

// selfContained reports whether the site follows from the directory's files alone. A failure may pass,
// and secrets depend on a key that lies elsewhere.
func (r *rendering) selfContained() bool {
	return r.err == nil && r.site.Notify.Secrets == nil && r.site.ServerSecrets == nil &&
		!slices.ContainsFunc(r.site.Workloads, func(w *renderers.Workload) bool { return w.Err != nil || w.Secrets != nil })
}

// holds reports whether the files are still as they were read.
func (r *rendering) holds() bool {
	changes, newTransfer := r.seen.compare()
	return len(changes) == 0 && !newTransfer && r.contents.hold()
}

// copyOf copies a site and its list of workloads, so that a caller can set them.
func copyOf(site *renderers.Site) *renderers.Site {
	copied := *site
	copied.Workloads = slices.Clone(site.Workloads)
	return &copied
}

// contents has a digest of each file that a load read. A rescan compares the bytes, as it is there for
// the file systems whose events and times cannot be trusted. It is filled concurrently, and then only read.
type contents struct {
	mu      sync.Mutex
	sums    map[string]string
	spoiled bool
}

func newContents() *contents { return &contents{sums: map[string]string{}} }

func (c *contents) add(path string, data []byte) {
	sum := sha256.Sum256(data)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sums[path] = hex.EncodeToString(sum[:])
}

// noteFailure rules out a reuse after an error that the renderer may pass over, as a glob does.
func (c *contents) noteFailure(err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.spoil()
	}
}

func (c *contents) spoil() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spoiled = true
}

// hold reports whether another load would read the same.
func (c *contents) hold() bool {
	if c.spoiled {
		return false
	}
	for path, then := range c.sums {
		if now, _, _ := sumFile(path, maxTreeBytes); now != then { // a failure gives no sum
			return false
		}
	}
	return true
}
