//go:build linux

package process

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"refit/internal/statefile"
)

// cannotStart is the exit code of a command that never ran, as in a shell.
const cannotStart = 127

// task is a command with its surroundings.
type task struct {
	Command     []string
	Environment map[string]string
	Dir         string
	DataDir     string
	// Scratch has DataDir deleted afterwards.
	Scratch bool
}

func (r record) task(dataDir string) task {
	return task{Command: r.Process.Command, Environment: r.Process.Environment, Dir: r.Dir, DataDir: dataDir}
}

// inheritedEnvironment is all that a command gets of refit's, which may hold credentials.
func inheritedEnvironment() map[string]string {
	env := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for _, name := range []string{"PATH", "HOME", "USER", "LANG"} {
		if value := os.Getenv(name); value != "" {
			env[name] = value
		}
	}
	return env
}

// prepare makes the data folder and resolves the command.
func (t task) prepare() (program string, environ []string, err error) {
	if err := statefile.MkdirAll(t.DataDir, 0o700); err != nil {
		return "", nil, err
	}
	// A missing folder would otherwise be reported as a missing program.
	if _, err := os.Stat(t.Dir); err != nil {
		return "", nil, fmt.Errorf("working folder: %w", err)
	}
	env := inheritedEnvironment()
	maps.Copy(env, t.Environment)
	env["REFIT_DATA"] = t.DataDir
	for _, name := range slices.Sorted(maps.Keys(env)) {
		environ = append(environ, name+"="+env[name])
	}
	program, err = t.lookPath(env["PATH"])
	return program, environ, err
}

// lookPath finds the program as exec.LookPath does, but with the task's own PATH and folder.
func (t task) lookPath(path string) (string, error) {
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
