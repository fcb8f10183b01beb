package doctor

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/fsnotify/fsnotify"

	"refit/runtime"
)

// examineInotify checks that there is room for one more agent, with a large directory.
func (d *doctor) examineInotify() {
	instances, watches := inotifyUse()
	var fine []string
	for _, resource := range []struct {
		name               string
		used, needed, good int
	}{{"instances", instances, 8, 1024}, {"watches", watches, 1024, 524288}} {
		setting, limit := inotifyLimit(resource.name)
		if setting == "" {
			return // this is not Linux
		}
		usage := fmt.Sprintf("%d of %d %s", resource.used, limit, resource.name)
		if fine = append(fine, usage); limit-resource.used < resource.needed {
			d.found(runtime.CheckInotify, runtime.Warning,
				fmt.Sprintf("run `sysctl -w %s=%d`, and keep the setting in /etc/sysctl.d", setting, max(2*limit, resource.good)),
				"%s are in use; without more, only the agent's rescan finds an edit", usage)
			return
		}
	}
	// The limits also count what this user's processes in other namespaces hold, which /proc does not show.
	if err := tryWatching(); err != nil {
		d.found(runtime.CheckInotify, runtime.Warning, "raise fs.inotify.max_user_instances and fs.inotify.max_user_watches with sysctl, on the outermost host",
			"nothing can be watched, so only the agent's rescan finds an edit: %v", err)
		return
	}
	d.found(runtime.CheckInotify, runtime.Fine, "", "%s are in use", strings.Join(fine, " and "))
}

// inotifyLimit is the lower of the host's and the user namespace's, with the name of its sysctl.
func inotifyLimit(resource string) (setting string, limit int) {
	limit = math.MaxInt
	for _, name := range []string{"fs.inotify.max_user_" + resource, "user.max_inotify_" + resource} {
		text, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/")) // a missing one sets no limit
		if value, err := strconv.Atoi(string(bytes.TrimSpace(text))); err == nil && value < limit {
			setting, limit = name, value
		}
	}
	return setting, limit
}

// inotifyUse counts what this user's processes hold. They come and go, so errors count as nothing.
func inotifyUse() (instances, watches int) {
	files, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, file := range files {
		if target, _ := os.Readlink(file); target != "anon_inode:inotify" {
			continue
		}
		if info, err := os.Lstat(file); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			details, _ := os.ReadFile(strings.Replace(file, "/fd/", "/fdinfo/", 1))
			instances, watches = instances+1, watches+bytes.Count(details, []byte("inotify wd:"))
		}
	}
	return instances, watches
}

func tryWatching() error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	return watcher.Add("/")
}
