package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"refit/runtime"
	"refit/spec"
)

// notFound is the exit code for a command that does not exist.
const notFound = 127

func (d *driver) Check(ctx context.Context, rev runtime.Revision, command []string, limit time.Duration) (runtime.Result, error) {
	return ask(ctx, d, func(e *engine) (runtime.Result, error) {
		s, err := e.resolveCheck(ctx, rev, command)
		if err != nil {
			return runtime.Result{}, err
		}
		if e.podman != nil && e.checkMountPoints(ctx, s) != nil { // it would make the missing ones in the workload's data
			s.hideMountsWithMountsInside()
		}
		result, err := e.runOnce(ctx, s, e.scratchName(s), limit)
		// A file cannot be mounted inside a read-only volume that has nothing at its path yet.
		if err != nil && strings.Contains(err.Error(), "read-only file system") && s.hideMountsWithMountsInside() {
			result, err = e.runOnce(ctx, s, e.scratchName(s), limit)
		}
		if err == nil && result.ExitCode != 0 && result.ExitCode != notFound && len(s.writable) > 0 {
			return e.retryOnLayers(ctx, s, limit, result)
		}
		return result, err
	})
}

// resolveCheck resolves the container for a check, without anything that could disturb the running instance or
// its data.
func (e *engine) resolveCheck(ctx context.Context, rev runtime.Revision, command []string) (*resolvedSpec, error) {
	s, err := e.resolve(ctx, rev)
	if err != nil {
		return nil, err
	}
	if err := e.standApart(ctx, s, command); err != nil {
		return nil, err
	}
	s.writable = map[string]bool{}
	for i, m := range s.Mounts {
		if s.Mounts[i], err = e.readOnlyMount(ctx, m); err != nil {
			return nil, err
		}
		if s.Mounts[i].ReadOnly && !m.ReadOnly {
			s.writable[m.Target] = true
		}
		if m.SELinux != "" { // relabelling would take the files from the running instance
			s.SecurityOpt = append(slices.Clip(s.SecurityOpt), "label=disable")
		}
	}
	_, err = e.ensureNetworks(ctx, s.Networks)
	return s, err
}

// leaveAbsentNamespaces gives the check namespaces of its own where their owner is not running.
func (e *engine) leaveAbsentNamespaces(ctx context.Context, s *resolvedSpec) error {
	for _, mode := range []*string{&s.NetworkMode, &s.PID, &s.IPC} {
		for _, name := range namespaceOwners(*mode) {
			owner, err := e.ContainerInspect(ctx, name)
			if unlessGone(err) != nil {
				return err
			}
			if err != nil || state(owner) != runtime.Running {
				*mode = ""
			}
		}
	}
	if s.NetworkMode == "" && len(s.Networks) == 0 {
		s.Networks = e.defaultNetwork()
	}
	return nil
}

// readOnlyMount returns a form of the mount that can neither write, seed nor create its source.
func (e *engine) readOnlyMount(ctx context.Context, m spec.Mount) (spec.Mount, error) {
	switch m.Type {
	case typeVolume:
		err := e.verifyVolume(ctx, m)
		if cerrdefs.IsNotFound(err) {
			return standIn(m), nil
		}
		m.ReadOnly, m.NoCopy = true, true
		return m, err
	case typeBind:
		if m.CreateHostPath && isMissing(m.Source) {
			return standIn(m), nil
		}
		return spec.Mount{Type: typeBind, Source: m.Source, Target: m.Target, ReadOnly: true}, nil
	}
	return m, nil
}

// standIn is a nameless volume that goes with the check. Unlike a tmpfs, it is filled from the
// image, as a new volume would be.
func standIn(m spec.Mount) spec.Mount {
	return spec.Mount{Type: typeVolume, Target: m.Target, NoCopy: m.NoCopy}
}

// hideMountsWithMountsInside replaces each mount that has another inside it with a stand-in, and reports
// whether there were any.
func (s *resolvedSpec) hideMountsWithMountsInside() (hidden bool) {
	targets := s.mountPoints()
	for i, m := range s.Mounts {
		if m.Source != "" && slices.ContainsFunc(targets, func(target string) bool { return inside(target, m.Target) }) {
			m.NoCopy = false
			s.Mounts[i], hidden = standIn(m), true
		}
	}
	return hidden
}

func (e *engine) runOnce(ctx context.Context, s *resolvedSpec, name string, limit time.Duration) (result runtime.Result, err error) {
	id, err := e.create(ctx, s, name)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, e.discard(ctx, id)) }()
	streams, err := e.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdout: true, Stderr: true})
	if err == nil {
		defer streams.Close()
		err = e.ContainerStart(ctx, id, container.StartOptions{})
	}
	// A command that cannot be run fails the check, as it would in a shell; no retry will help.
	if why, cannot := cannotRun(err); cannot {
		return runtime.Result{ExitCode: notFound, Output: why}, nil
	} else if err != nil {
		return result, fmt.Errorf("start the check: %w", err)
	}
	limited, cancel := context.WithTimeoutCause(ctx, limit, runtime.ErrOverdue)
	defer cancel()
	if result.Output, err = collect(limited, streams); err != nil {
		return result, err
	}
	result.ExitCode, err = e.awaitExit(ctx, id)
	return result, err
}

// cannotRun reports whether a container did not start because of its command, and why.
func cannotRun(err error) (why string, cannot bool) {
	if err == nil {
		return "", false
	} else if noSuchCommand(err) {
		return err.Error(), true
	}
	_, why, cannot = strings.Cut(err.Error(), `exec: "`)
	return `"` + strings.TrimSuffix(why, ": unknown"), cannot
}

func (e *engine) awaitExit(ctx context.Context, id string) (code int, err error) {
	exited, failed := e.ContainerWait(ctx, id, container.WaitConditionNotRunning)
	select {
	case exit := <-exited:
		return int(exit.StatusCode), nil
	case err = <-failed:
		return 0, err
	}
}
