package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"refit/runtime"
	"refit/spec"
)

var _ runtime.Runner = (*driver)(nil)

// markRun stands between the workload's container name and the run's id. No site owns a container of such a name.
const markRun = "-refit-run-"

func (d *driver) Run(ctx context.Context, id string, rev runtime.Revision, command runtime.Command) (int, error) {
	return ask(ctx, d, func(e *engine) (int, error) {
		s, err := e.resolveRun(ctx, id, rev, command)
		if err != nil {
			return 0, err
		}
		// As a container's first process, most programs would ignore Ctrl-C. Not every host has an init to put before them.
		addInit := s.Init == nil && s.PID == ""
		if addInit {
			s.Init = new(true)
		}
		started, streams, err := e.startRun(ctx, s)
		if err != nil && addInit && ctx.Err() == nil && !errors.Is(err, runtime.ErrNoShell) {
			s.Init = nil
			started, streams, err = e.startRun(ctx, s)
		}
		if why, cannot := cannotRun(err); cannot {
			_, err = fmt.Fprintln(command.Stderr, why)
			return runtime.ExitNotFound, err
		} else if err != nil {
			return 0, err
		}
		defer streams.Close()
		err = relay(ctx, streams, command, func(ctx context.Context, size container.ResizeOptions) error {
			return e.ContainerResize(ctx, started, size)
		})
		if err != nil {
			return 0, errors.Join(err, unlessGone(e.stopRun(ctx, started, s)))
		}
		return e.awaitExit(ctx, started)
	})
}

// oneOff is what a run adds to its resolvedSpec.
type oneOff struct {
	id      string
	command runtime.Command
}

// resolveRun resolves the container for a run, and makes the networks and volumes that are missing.
func (e *engine) resolveRun(ctx context.Context, id string, rev runtime.Revision, command runtime.Command) (*resolvedSpec, error) {
	s, err := e.resolveWithImage(ctx, rev)
	if err != nil {
		return nil, err
	}
	if e.podman != nil {
		e.leaveSitesNamespaces(ctx, s)
	}
	if err := e.standApart(ctx, s, command.Program()); err != nil {
		return nil, err
	}
	s.run, s.User, s.StdinOpen = &oneOff{id, command}, cmp.Or(command.User, s.User), true
	if s.NetworkMode == "" {
		s.Hostname = "" // the engines answer to it on their networks
	}
	if t := command.Terminal; t != nil {
		s.TTY, s.Environment = true, merged(s.Environment, map[string]string{"TERM": t.Type})
	}
	e.noteEngine()
	if _, err := e.ensureNetworks(ctx, s.Networks); err != nil {
		return nil, err
	}
	return s, e.ensureVolumes(ctx, s.Mounts)
}

// leaveSitesNamespaces keeps a run out of the namespaces of the site's containers, as Podman would not remove one of
// those while the run lasts. In place of an owner's network namespace, the run joins the owner's networks.
func (e *engine) leaveSitesNamespaces(ctx context.Context, s *resolvedSpec) {
	for _, mode := range []*string{&s.NetworkMode, &s.PID, &s.IPC} {
		for _, name := range namespaceOwners(*mode) {
			owner, err := e.inspectOurs(ctx, name)
			if err != nil {
				continue
			}
			if *mode = ""; mode != &s.NetworkMode {
				continue
			}
			if owner.HostConfig.NetworkMode.IsHost() || owner.HostConfig.NetworkMode.IsNone() {
				*mode = string(owner.HostConfig.NetworkMode)
				continue
			}
			for _, network := range slices.Sorted(maps.Keys(owner.NetworkSettings.Networks)) {
				if !strings.HasPrefix(network, bridgeNetworkPrefix) {
					joined := spec.Attachment{}
					joined.Network.Name, joined.Network.External = network, true
					s.Networks = append(s.Networks, joined)
				}
			}
		}
	}
}

// standApart makes s run the command once, with nothing that belongs to the running instance alone.
func (e *engine) standApart(ctx context.Context, s *resolvedSpec, command []string) error {
	s.Entrypoint, s.Command = command, nil
	s.Ports, s.Restart, s.TTY, s.StdinOpen = nil, "no", false, false
	s.Interfaces, s.MACAddress = nil, "" // these addresses are the running one's
	s.Labels = nil                       // a proxy that finds its backends by label must not find this one
	s.Healthcheck = &spec.Healthcheck{Test: []string{"NONE"}}
	s.Logging = spec.Logging{Driver: "none"}
	if err := e.leaveAbsentNamespaces(ctx, s); err != nil {
		return err
	}
	for i, a := range s.Networks {
		s.Networks[i] = spec.Attachment{Network: a.Network}
	}
	return nil
}

// configure turns a container into that of a run. It has no site's label, so that no release takes it for a workload.
func (o *oneOff) configure(site string, config *container.Config, host *container.HostConfig) {
	config.Labels = map[string]string{labelSite: "", labelRun: site + "/" + o.id, labelFormat: format}
	config.AttachStdin, config.AttachStdout, config.AttachStderr, config.StdinOnce = true, true, true, true
	if t := o.command.Terminal; t != nil {
		host.ConsoleSize = [2]uint{uint(t.Size.Rows), uint(t.Size.Columns)}
	}
}

// startRun creates the container, attaches to it and starts it. It leaves nothing behind when it fails.
func (e *engine) startRun(ctx context.Context, s *resolvedSpec) (id string, streams types.HijackedResponse, err error) {
	if id, err = e.create(ctx, s, e.realName(s.rev.Name, &s.Container)+markRun+s.run.id); err != nil {
		return "", streams, err
	}
	if err = e.requireShell(ctx, id, s.run.command); err == nil {
		streams, err = e.ContainerAttach(ctx, id, container.AttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	}
	if err == nil {
		if err = e.ContainerStart(ctx, id, container.StartOptions{}); err != nil {
			streams.Close()
		}
	}
	if err != nil {
		err = errors.Join(err, e.discard(ctx, id))
	}
	return id, streams, err
}

// stopRun gives the command its stop signal and grace period, even if the call has been cancelled.
func (e *engine) stopRun(ctx context.Context, id string, s *resolvedSpec) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.GracePeriod()+cleanupTimeout)
	defer cancel()
	return e.ContainerStop(ctx, id, container.StopOptions{})
}

func (d *driver) RemoveRun(ctx context.Context, id string) error {
	return d.takeDown(ctx, func(e *engine) error {
		// By its name too, as an image that was committed from it lends the label to others.
		filter := filters.NewArgs(filters.Arg("label", labelRun+"="+e.site.Name+"/"+id), filters.Arg("name", markRun+id))
		left, err := e.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
		for _, c := range left {
			if c.State == container.StateRunning {
				_ = e.ContainerStop(ctx, c.ID, container.StopOptions{}) // else the removal kills it
			}
			err = errors.Join(err, e.remove(ctx, c.ID, container.RemoveOptions{Force: true}))
		}
		return err
	})
}
