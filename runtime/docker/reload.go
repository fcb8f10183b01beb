package docker

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/moby/sys/signal"

	"refit/runtime"
)

var _ runtime.Reloader = (*driver)(nil)

// Rewrite has no files to write, as they are mounted. It makes sure that the container sees them, and stores the tag.
func (d *driver) Rewrite(ctx context.Context, inst runtime.Instance, rev runtime.Revision) error {
	return d.use(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return err
		}
		if err := canTake(c, inst, rev); err != nil {
			return fmt.Errorf("%w: %w", runtime.ErrRefused, err)
		}
		return e.writeReloadedTag(ctx, c.ID, rev.Tag)
	})
}

// canTake says why a reload would not give the container the revision, or returns nil.
func canTake(c container.InspectResponse, inst runtime.Instance, rev runtime.Revision) error {
	if reloadDir(c.Config.Labels) == "" {
		return fmt.Errorf("container %s was made without `reload`", c.Name[1:])
	}
	if err := stillRuns(c, inst); err != nil {
		return err
	}
	p, err := openMainProcess(c)
	if err != nil {
		return err
	}
	defer p.Close()
	s := resolvedSpec{rev: rev}
	for _, f := range rev.Files {
		if f.Folder || f.Copy || s.outermost(f).Copy {
			continue
		}
		if content, err := p.readFile(f.Path, len(f.Content)+1); err != nil || !bytes.Equal(content, f.Content) {
			return fmt.Errorf("the container still has an earlier copy of %s mounted", f.Path)
		}
	}
	for fact, value := range rev.Facts {
		if watched, ok := strings.CutPrefix(fact, runtime.FactWatch); ok && value != inst.Facts[fact] {
			if source := replacedBind(p, c, watched); source != "" {
				return fmt.Errorf("%s was replaced on the host, and the container still has the old one mounted; mount the folder that holds it instead", source)
			}
		}
	}
	return nil
}

// replacedBind returns the source of a bind mount that may be meant to show the watched path, and that is another
// file or folder on the host by now. Any single file counts, as links may lead from it to that path.
func replacedBind(p *mainProcess, c container.InspectResponse, watched string) string {
	for _, m := range c.Mounts {
		if m.Type != mount.TypeBind || inside(m.Source, reloadDir(c.Config.Labels)) {
			continue
		}
		source := filepath.Clean(m.Source)
		mounted, err := p.stat(m.Destination)
		single := err == nil && mounted.Mode().IsRegular() && !systemPath.MatchString(source)
		if !single && source != filepath.Clean(watched) && !inside(source, watched) && !inside(watched, source) {
			continue
		}
		if onHost, hostErr := os.Stat(source); err != nil || hostErr != nil || !os.SameFile(mounted, onHost) {
			return source
		}
	}
	return ""
}

// Signal sends it from the host. Docker and Podman 5 take any signal that they send for a stop by hand, and then no
// longer restart the container.
func (d *driver) Signal(ctx context.Context, inst runtime.Instance, name string) error {
	number, err := signal.ParseSignal(name)
	if err != nil {
		return err
	}
	return d.use(ctx, func(e *engine) error {
		c, err := e.inspectOurs(ctx, inst.ID)
		if err != nil {
			return err
		}
		if err := stillRuns(c, inst); err != nil {
			return err
		}
		p, err := openMainProcess(c)
		if err != nil {
			return fmt.Errorf("%w: %w", runtime.ErrRefused, err)
		}
		defer p.Close()
		if err := p.handle.Signal(number); err != nil {
			return fmt.Errorf("send %s to container %s: %w", name, c.Name[1:], err)
		}
		return nil
	})
}

// stillRuns returns nil if the container is in the start that inst was listed with.
func stillRuns(c container.InspectResponse, inst runtime.Instance) error {
	if now := state(c); now != runtime.Running {
		return fmt.Errorf("container %s is %s", c.Name[1:], now)
	}
	if !inst.StartedAt.IsZero() && !inst.StartedAt.Equal(parseTime(c.State.StartedAt)) {
		return fmt.Errorf("container %s has started anew", c.Name[1:])
	}
	return nil
}

// LogEnd is the time, as the engine stamps each line by this host's clock.
func (*driver) LogEnd(context.Context, runtime.Instance) (string, error) {
	return time.Now().UTC().Format(time.RFC3339Nano), nil
}
