//go:build linux

package supervise

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"refit/internal/account"
	"refit/internal/statefile"
	"refit/runtime/process/internal/runas"
)

// The exit codes of a command that never ran, as in a shell and in package runtime.
const (
	cannotRun   = 126
	cannotStart = 127
)

// Task is a command with its surroundings.
type Task struct {
	Command     []string
	Environment map[string]string
	Dir         string
	DataDir     string
	// User is USER[:GROUP], or "" for refit's own.
	User string
	// Scratch has DataDir deleted afterwards.
	Scratch bool
}

// InheritedEnvironment is all that a command gets of refit's, which may hold credentials.
func InheritedEnvironment() map[string]string {
	env := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for _, name := range []string{"PATH", "HOME", "USER", "LANG"} {
		if value := os.Getenv(name); value != "" {
			env[name] = value
		}
	}
	return env
}

// prepareFolders makes the data folder, and gives it and the working folder to the user.
func (t *Task) prepareFolders(user *account.Account) error {
	if err := statefile.MkdirAll(t.DataDir, 0o700); err != nil {
		return err
	}
	// A missing folder would otherwise be reported as a missing program.
	if _, err := os.Stat(t.Dir); err != nil {
		return fmt.Errorf("working folder: %w", err)
	}
	if !runas.SwitchesTo(user) {
		return nil
	}
	for _, folder := range []*string{&t.Dir, &t.DataDir} {
		// The links on the way lie in root's folders, where the user could not follow them.
		resolved, err := filepath.EvalSymlinks(*folder)
		if err != nil {
			return err
		}
		var stat syscall.Stat_t
		if err = syscall.Stat(resolved, &stat); err == nil && (int(stat.Uid) != user.UID || int(stat.Gid) != user.GID) {
			err = os.Chown(resolved, user.UID, user.GID) // which a read-only disk would refuse even if it changed nothing
		}
		if err != nil {
			return err
		}
		*folder = resolved
	}
	return nil
}

// resolve finds the program, and makes its environment.
func (t Task) resolve(user *account.Account) (program string, environ []string, err error) {
	env := InheritedEnvironment()
	if user != nil {
		env["HOME"], env["USER"], env["LOGNAME"] = user.Home, user.Name, user.Name
	}
	maps.Copy(env, t.Environment)
	env["REFIT_DATA"] = t.DataDir
	for _, name := range slices.Sorted(maps.Keys(env)) {
		environ = append(environ, name+"="+env[name])
	}
	program, err = t.lookPath(env["PATH"])
	return program, environ, err
}

// lookPath finds the program as exec.LookPath does, but with the task's own PATH and folder.
func (t Task) lookPath(path string) (string, error) {
	name := t.Command[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(t.Dir, dir)
		}
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("no such program in PATH (%s)", path)
}
