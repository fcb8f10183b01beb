package docker_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/docker"
	"refit/spec"
)

type fullDriver interface {
	runtime.Driver
	runtime.Resolver
	runtime.Fetcher
	runtime.Checker
	runtime.Executor
	runtime.Logger
	runtime.Watcher
	runtime.Purger
	runtime.StorageLister
	runtime.Retainer
}

// site is one test's site on the lab's engine. Its helpers end the test on any error.
type site struct {
	*testing.T
	fullDriver
	name, dir string
}

func newSite(t *testing.T) *site {
	lab.Docker(t)
	t.Parallel()
	return newSerialSite(t)
}

// newSerialSite makes a site for a test that cannot run in parallel, as it sets environment variables.
func newSerialSite(t *testing.T) *site {
	s := &site{T: t, name: lab.Site(t), dir: t.TempDir()}
	s.fullDriver = docker.New(runtime.Site{Name: s.name, ConfigDir: s.dir, StateDir: t.TempDir(), RunDir: t.TempDir()}).(fullDriver)
	t.Cleanup(func() {
		// What cannot be removed goes with the lab host.
		ctx := context.Background()
		instances, _ := s.List(ctx, "")
		for _, inst := range instances {
			_, _ = s.Stop(ctx, inst), s.Remove(ctx, inst)
		}
		_, _ = s.Purge(ctx, true)
	})
	return s
}

// idle is a container that stays up and stops at once.
func idle(mounts ...spec.Mount) *spec.Container {
	return &spec.Container{
		Image: "busybox:lab", Command: []string{"sleep", "3600"}, Mounts: mounts,
		Lifecycle: spec.Lifecycle{StopSignal: "SIGKILL"},
	}
}

func (s *site) volume(name, target string) spec.Mount {
	return spec.Mount{Type: "volume", Source: s.name + "_" + name, Target: target}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) revision(name string, c *spec.Container, files ...spec.File) runtime.Revision {
	s.Helper()
	rev := runtime.Revision{Tag: runtime.Tag{Name: name, Hash: "h"}, Definition: c, Files: files, Dir: s.TempDir()}
	for _, f := range files {
		if target := filepath.Join(rev.Dir, f.Path); f.Folder {
			s.must(os.MkdirAll(target, f.Mode))
		} else {
			s.must(os.MkdirAll(filepath.Dir(target), 0o755))
			s.must(os.WriteFile(target, f.Content, f.Mode))
		}
	}
	facts, err := s.Facts(s.Context(), []runtime.Revision{rev})
	s.must(err)
	rev.Facts = facts[0]
	return rev
}

func (s *site) job(name string, c *spec.Container) runtime.Revision {
	job := *c
	job.Restart = "no"
	rev := s.revision(name, &job)
	rev.Job = true
	return rev
}

func (s *site) stage(rev runtime.Revision) runtime.Instance {
	s.Helper()
	inst, err := s.Stage(s.Context(), rev)
	s.must(err)
	return inst
}

// start replaces the old instances, if any, as the agent does.
func (s *site) start(rev runtime.Revision, old ...runtime.Instance) runtime.Instance {
	s.Helper()
	inst := s.stage(rev)
	for _, o := range old {
		s.must(s.Stop(s.Context(), o))
	}
	s.must(s.Activate(s.Context(), inst))
	for _, o := range old {
		s.must(s.Remove(s.Context(), o))
	}
	return s.observe(inst)
}

func (s *site) list(name string) []runtime.Instance {
	s.Helper()
	instances, err := s.List(s.Context(), name)
	s.must(err)
	return instances
}

func (s *site) observe(inst runtime.Instance) runtime.Instance {
	s.Helper()
	lab.Eventually(s, "an answer about "+inst.Name, func() bool {
		all := s.list(inst.Name)
		i := slices.IndexFunc(all, func(other runtime.Instance) bool { return other.ID == inst.ID })
		if i < 0 {
			s.Fatalf("%s is gone", inst.Name)
		}
		inst = all[i]
		return inst.State != runtime.Unknown
	})
	return inst
}

func (s *site) sh(inst runtime.Instance, script string) string {
	s.Helper()
	result, err := s.Exec(s.Context(), inst, []string{"sh", "-c", script})
	s.must(err)
	return strings.TrimSpace(result.Output)
}

func (s *site) check(rev runtime.Revision, script string) string {
	s.Helper()
	result, err := s.Check(s.Context(), rev, []string{"sh", "-c", script}, lab.Patience)
	s.must(err)
	return strings.TrimSpace(result.Output)
}

func (s *site) docker(args ...string) string {
	s.Helper()
	return lab.Run(s, append([]string{"docker"}, args...)...)
}

func (s *site) inspect(object, template string) string {
	s.Helper()
	return s.docker("inspect", "--format", template, object)
}

// image makes a variant of busybox under the given name.
func (s *site) image(name, script string, change string) string {
	s.Helper()
	builder := lab.Site(s)
	s.docker("run", "--name", builder, "--network=none", "busybox:lab", "sh", "-c", script)
	defer s.docker("rm", builder)
	return s.docker("commit", "--change", change, builder, name)
}

func (s *site) equal(got, want string) {
	s.Helper()
	if got != want {
		s.Errorf("got %q, want %q", got, want)
	}
}

func (s *site) failsWith(err error, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			s.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

func (s *site) refuses(rev runtime.Revision, texts ...string) {
	s.Helper()
	_, err := s.Stage(s.Context(), rev)
	s.failsWith(err, texts...)
}

// watch returns a function that waits until Watch has named something since the last wait.
func (s *site) watch() func(want string) {
	names := make(chan string, 4096)
	go func() { _ = s.Watch(s.Context(), func(name string) { names <- name }) }()
	await := func(want string) {
		s.Helper()
		for deadline := time.After(lab.Patience); ; {
			select {
			case name := <-names:
				if name == want {
					return
				}
			case <-deadline:
				s.Fatalf("Watch never named %q", want)
			}
		}
	}
	await("")
	return await
}

func file(path, content string) spec.File {
	return spec.File{Path: path, Content: []byte(content), Mode: 0o644}
}
