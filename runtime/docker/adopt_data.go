package docker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"refit/internal/lazy"
	"refit/internal/litter"
	"refit/spec"
)

const typeTmpfs = string(mount.TypeTmpfs)

// mountsOf gives a container's mounts in the spec's terms, sorted by target.
func mountsOf(c container.InspectResponse) (mounts []spec.Mount) {
	for _, point := range c.Mounts {
		m := spec.Mount{Type: string(point.Type), Source: cmp.Or(point.Name, point.Source), Target: path.Clean(point.Destination), ReadOnly: !point.RW}
		if point.Type == mount.TypeBind {
			m.Propagation = string(point.Propagation)
		}
		for _, asked := range c.HostConfig.Mounts {
			if path.Clean(asked.Target) == m.Target && asked.VolumeOptions != nil {
				m.Subpath = asked.VolumeOptions.Subpath
			}
		}
		mounts = append(mounts, m)
	}
	return withTmpfs(mounts, c.HostConfig.Tmpfs)
}

func withTmpfs(mounts []spec.Mount, tmpfs map[string]string) []spec.Mount {
	byTarget := map[string]spec.Mount{}
	for _, m := range mounts {
		m.Target = path.Clean(m.Target)
		byTarget[m.Target] = m
	}
	for target := range tmpfs {
		byTarget[path.Clean(target)] = spec.Mount{Type: typeTmpfs, Target: path.Clean(target)}
	}
	return slices.SortedFunc(maps.Values(byTarget), func(a, b spec.Mount) int { return cmp.Compare(a.Target, b.Target) })
}

// mountAt returns what sorted mounts put at a path, as if that were mounted by itself. Its Type is empty if they put nothing there.
func mountAt(mounts []spec.Mount, target string) spec.Mount {
	for _, m := range slices.Backward(mounts) {
		if m.Target != target && !inside(target, m.Target) {
			continue
		}
		if below := strings.TrimPrefix(target, m.Target); m.Type == typeBind {
			m.Source = path.Join(m.Source, below)
		} else {
			m.Subpath = strings.Trim(path.Join("/", m.Subpath, below), "/")
		}
		m.Target = target
		return m
	}
	return spec.Mount{}
}

func describeMount(m spec.Mount) string {
	switch m.Type {
	case typeBind:
		return "the host's " + m.Source
	case typeVolume:
		return "the volume " + path.Join(m.Source, m.Subpath)
	case "":
		return "nothing"
	}
	return "a " + m.Type
}

func (c *comparison) compareMounts() {
	had, gets := mountsOf(c.had), withTmpfs(c.gets.Mounts, c.gets.Tmpfs)
	for _, before := range had {
		before, after := mountAt(had, before.Target), mountAt(gets, before.Target)
		moved := slices.IndexFunc(gets, func(m spec.Mount) bool {
			return before.Type != typeTmpfs && c.sameSource(before, mountAt(gets, m.Target))
		})
		switch {
		case c.sameSource(before, after):
			c.compareModes(before, after)
		case before.Type == typeBind && c.delivers(before.Target):
			c.compareFiles(before)
		case moved >= 0 && (after.Type == "" || !c.holdsData(before)):
			c.differ("%s moves from %s to %s", describeMount(before), before.Target, gets[moved].Target)
		case !c.holdsData(before):
			c.differ("%s has %s in place of %s", before.Target, describeMount(after), describeMount(before))
		case before.Type == typeVolume:
			c.leave("it has %s at %s, which %s would not get; mount it there, and declare it with that `name` and `adopt: true`",
				describeMount(before), before.Target, c.gets.rev.Name)
		case before.Source == after.Source:
			c.leave("what it has at %s is no longer at the host's %s, which was moved, replaced or mounted over since it started; mount the data from where it is now",
				before.Target, before.Source)
		default:
			c.leave("it has %s at %s, where %s would get %s; add `%s:%[2]s` to its volumes",
				describeMount(before), before.Target, c.gets.rev.Name, describeMount(after), before.Source)
		}
	}
	for _, after := range gets {
		if slices.ContainsFunc(had, func(m spec.Mount) bool { return m.Target == after.Target }) {
			continue
		}
		switch hidden := mountAt(had, after.Target); {
		case c.sameSource(hidden, mountAt(gets, after.Target)):
			c.compareModes(hidden, after)
		case !hidden.ReadOnly && hasContent(c.hostPath(hidden)):
			c.leave("%s would hide what it has at %s; remove that mount, or move the data into it", describeMount(after), after.Target)
		default:
			c.differ("it gains %s at %s", describeMount(after), after.Target)
		}
	}
}

func (c *comparison) compareModes(before, after spec.Mount) {
	if before.ReadOnly != after.ReadOnly && before.Type != typeTmpfs {
		c.differ("%s becomes %s", before.Target, map[bool]string{true: "read-only", false: "writable"}[after.ReadOnly])
	}
	// The engine picks rslave by itself for a path that holds its own data.
	if was := cmp.Or(before.Propagation, "rprivate"); was != cmp.Or(after.Propagation, "rprivate") && (was != "rslave" || after.Propagation != "") {
		c.differ("the propagation of %s is no longer %s", before.Target, was)
	}
}

// sameSource reports whether a mount of the new container gives what one of the original's has.
func (c *comparison) sameSource(before, after spec.Mount) bool {
	if before.Type != typeBind || after.Type != typeBind {
		return before.Type == after.Type && (before.Type == typeTmpfs || before.Source == after.Source && before.Subpath == after.Subpath)
	}
	mounted, mountedErr := c.statInside(before.Target)
	// An editor replaces a file, and the host its sockets, so only a folder must be the very one that is mounted.
	if mountedErr != nil || !mounted.IsDir() || systemPath.MatchString(before.Source) {
		if before.Source == after.Source {
			return true
		}
		mounted, mountedErr = os.Stat(before.Source)
	}
	offered, err := os.Stat(after.Source)
	if errors.Is(err, fs.ErrPermission) {
		return before.Source == after.Source
	}
	return mountedErr == nil && err == nil && os.SameFile(mounted, offered)
}

// openRoot opens the file system as the running original sees it. That takes root, and an engine on this host.
func (c *comparison) openRoot() (*os.Root, error) {
	process := fmt.Sprint("/proc/", c.had.State.Pid)
	// The engine mounts files from a folder that is named for the container, which another process would not have.
	if mounts, err := os.ReadFile(process + "/mountinfo"); err != nil || !bytes.Contains(mounts, []byte(c.had.ID)) {
		return nil, fs.ErrNotExist
	}
	return os.OpenRoot(process + "/root")
}

func (c *comparison) statInside(target string) (fs.FileInfo, error) {
	root, err := c.openRoot()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.Stat("." + target)
}

// hostPath is where the data of one of the original's mounts lies, or "".
func (c *comparison) hostPath(m spec.Mount) string {
	if m.Type == typeBind && !systemPath.MatchString(m.Source) {
		return m.Source
	}
	for _, point := range c.had.Mounts {
		if m.Type == typeVolume && point.Name == m.Source {
			return path.Join(point.Source, m.Subpath)
		}
	}
	return ""
}

// systemPath is a place on the host that holds no container's data.
var systemPath = lazy.MustCompile(`^/(?:$|(?:proc|sys|dev|run|var/run|lib/modules)(?:/|$)|etc/(?:localtime|timezone)$)`)

// holdsData reports whether one of the original's mounts may hold what it has written. In doubt, it does.
func (c *comparison) holdsData(m spec.Mount) bool {
	if m.Type != typeBind {
		return m.Type == typeVolume
	}
	if m.ReadOnly || systemPath.MatchString(m.Source) {
		return false
	}
	onHost, err := os.Stat(m.Source)
	mounted, mountedErr := c.statInside(m.Target)
	return err != nil || mountedErr == nil && !os.SameFile(onHost, mounted) || hasContent(m.Source)
}

// hasContent reports whether a path is a file or folder with something in it, or cannot be read.
func hasContent(name string) bool {
	info, err := os.Stat(name)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	if !info.IsDir() {
		return info.Mode().IsRegular() && info.Size() > 0
	}
	folder, err := os.Open(name)
	if err == nil {
		defer folder.Close()
		_, err = folder.Readdirnames(1)
	}
	return !errors.Is(err, io.EOF)
}

// delivers reports whether the workload has files at or below a path.
func (c *comparison) delivers(target string) bool {
	return slices.ContainsFunc(c.gets.rev.Files, func(f spec.File) bool { return f.Path == target || inside(f.Path, target) })
}

// compareFiles covers a bind mount whose place the workload's files take.
func (c *comparison) compareFiles(before spec.Mount) {
	delivered := map[string]spec.File{}
	for _, f := range c.gets.rev.Files {
		delivered[f.Path] = f
	}
	var missing, changed []string
	top, err := filepath.EvalSymlinks(before.Source)
	if err == nil {
		err = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			target := before.Target + strings.TrimPrefix(name, top)
			f, found := delivered[target]
			switch {
			case err != nil:
				return err
			case name != top && litter.Is(entry.Name()) && entry.IsDir():
				return fs.SkipDir
			case len(missing) > mostNamed:
				return fs.SkipAll
			case entry.IsDir() || !found && litter.Is(entry.Name()):
			case !found:
				missing = append(missing, target)
			case entry.Type().IsRegular() && !hasBytes(name, f.Content):
				changed = append(changed, target)
			}
			return nil
		})
	}
	switch {
	case err != nil && !before.ReadOnly:
		c.leave("files take the place of %s at %s, which cannot be read: %v", describeMount(before), before.Target, err)
	case err != nil:
		c.differ("files take the place of %s at %s, which cannot be read: %v", describeMount(before), before.Target, err)
	case len(missing) > 0 && !before.ReadOnly:
		c.leave("it has %s from %s, which %s would not get; add `%s:%s` to its volumes, in place of the files",
			someOf(missing), describeMount(before), c.gets.rev.Name, before.Source, before.Target)
	case len(missing) > 0:
		c.differ("its files lack %s", someOf(missing))
	}
	if len(changed) > 0 {
		c.differ("its files have other content than %s for %s", describeMount(before), someOf(changed))
		c.otherWork = true
	}
	if !before.ReadOnly {
		c.differ("what it writes to %s no longer reaches %s", before.Target, describeMount(before))
	}
}

func hasBytes(name string, want []byte) bool {
	if info, err := os.Stat(name); err != nil || info.Size() != int64(len(want)) {
		return false
	}
	data, err := os.ReadFile(name)
	return err == nil && bytes.Equal(data, want)
}

// mostNamed is how many files a sentence names.
const mostNamed = 3

func someOf(names []string) string {
	if len(names) > mostNamed {
		return strings.Join(names[:mostNamed], ", ") + " and more"
	}
	return strings.Join(names, ", ")
}

var (
	// scratchFile is what programs write without counting on it.
	scratchFile = lazy.MustCompile(`^/(?:tmp|run|dev|var/(?:tmp|run|lock|cache|log))/|/(?:__pycache__|\.cache|\.npm)/|\.(?:pid|sock|lock|pyc)$|/docker-init$|/\.\w+_history$`)
	// setupFile is where entrypoints and package managers put config and programs.
	setupFile = lazy.MustCompile(`^/(?:etc|s?bin|lib|lib64|usr/(?:local/)?(?:s?bin|etc|lib|lib64|libexec|include)|usr/share/(?:doc|man|locale|ca-certificates)|var/lib/(?:apt|dpkg|rpm|kolla))/`)
	// workFile is a program's own cache, log or temporary file, or what a client leaves that a health check runs.
	workFile = lazy.MustCompile(`/(?:caches?|te?mp|logs?|\.mongodb)/|/\.(?:viminfo|lesshst|wget-hsts)$`)
	// dataFile is named like data.
	dataFile = lazy.MustCompile(`(?i)^/(?:var/lib|srv)/|data|/(?:db|uploads?|storage|media|backups?)/|\.(?:db|sqlite3?|rdb|aof)$`)
)

// startupTime is how long after its start a container is taken to write what its next start writes again.
const startupTime = 10 * time.Second

// isCopy reports whether a file that the original wrote is a copy of one of its config files, whose place one of the
// workload's files takes. Kolla's images copy theirs at each start.
func (c *comparison) isCopy(layer *os.Root, name string, size int64) bool {
	const largestConfig = 1 << 20
	if size > largestConfig || len(c.gets.rev.Files) == 0 {
		return false
	}
	data, err := layer.ReadFile("." + name)
	had := mountsOf(c.had)
	return err == nil && slices.ContainsFunc(c.gets.rev.Files, func(f spec.File) bool {
		before := mountAt(had, f.Path)
		return before.Type == typeBind && before.ReadOnly && (bytes.Equal(data, f.Content) || hasBytes(before.Source, data))
	})
}

// compareOwnFiles covers what the original has written outside its mounts, which is deleted with it.
func (e *engine) compareOwnFiles(ctx context.Context, c *comparison) error {
	changes, err := e.ContainerDiff(ctx, c.had.ID)
	if err != nil {
		return fmt.Errorf("list what it has written: %w", err)
	}
	parents := map[string]bool{}
	for _, change := range changes {
		parents[path.Dir(change.Path)] = true
	}
	slices.SortFunc(changes, func(a, b container.FilesystemChange) int { return cmp.Compare(a.Path, b.Path) })
	had, gets, started := mountsOf(c.had), withTmpfs(c.gets.Mounts, nil), parseTime(c.had.State.StartedAt)
	// The engine is not asked about single files: with a shared mount, as Kolla's /run is, that leaks mounts on
	// older engines, which then cannot remove the container.
	layer, err := os.OpenRoot(c.had.GraphDriver.Data["UpperDir"])
	if err != nil {
		layer, err = c.openRoot()
	}
	if err == nil {
		defer layer.Close()
	}
	var data, others []string
	for _, change := range changes {
		name := change.Path
		if change.Kind == container.ChangeDelete || parents[name] || mountAt(had, name).Type != "" || c.delivers(name) {
			continue
		}
		writtenLater := false
		if layer != nil { // else its name is all that is known
			info, err := layer.Lstat("." + name)
			if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || c.isCopy(layer, name, info.Size()) {
				continue
			}
			writtenLater = !c.completed && info.ModTime().Sub(started).Abs() > startupTime
		}
		switch mounted := mountAt(gets, name).Type; {
		case mounted == typeBind || mounted == typeVolume: // so it is meant to last
			data = append(data, name)
		case scratchFile.MatchString(name), path.Ext(name) == ".log" && !dataFile.MatchString(name):
		case !setupFile.MatchString(name) && (writtenLater && !workFile.MatchString(name) || dataFile.MatchString(name)):
			data = append(data, name)
		default:
			others = append(others, name)
		}
	}
	name := c.had.Name[1:]
	if len(data) > 0 {
		c.leave("it has written %s outside its volumes, which would be deleted with it; `docker diff %s` lists it all, and `docker cp` can save it", someOf(data), name)
	}
	if len(others) > 0 && !c.completed {
		c.differ("what it wrote outside its volumes goes with it: %s; `docker diff %s` lists it all", someOf(others), name)
	}
	return nil
}
