//go:build linux

package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/signals"
	"refit/runtime/process/internal/ps"
	"refit/runtime/process/internal/supervise"
)

// errFolderDeleted is for a process that would find no files to read.
var errFolderDeleted = engineerr.Refused("its working folder has been deleted since it started")

// Rewrite has only the tag to change, as the caller writes the files. It goes through the supervisor, which
// writes the record from memory at each restart, and after that was lost.
func (d *driver) Rewrite(ctx context.Context, inst runtime.Instance, rev runtime.Revision) error {
	rec, err := d.running(ctx, inst)
	switch {
	case err != nil:
		return err
	case !rec.Reloadable:
		return engineerr.Refused("it was started without reload")
	case rec.WorkDir.Deleted():
		return errFolderDeleted
	// The folder whose files are written in place lies beside Dir, which leads elsewhere for the time of a reload.
	case filepath.Dir(rec.WorkDir.Path) != supervise.ResolveFolder(filepath.Dir(rec.Dir)).Path:
		return engineerr.Refused("it restarted in the middle of an earlier reload")
	}
	request, err := json.Marshal(rev.Tag)
	var wanted runtime.Tag // as it reads back
	if err = errors.Join(err, json.Unmarshal(request, &wanted)); err != nil {
		return err
	}
	path, err := d.store.writeNextTag(rec.ID, request)
	if err != nil {
		return err
	}
	defer os.Remove(path) //nolint:errcheck // It is read only right after the next Rewrite has written it.
	if err := rec.Supervisor.Send(supervise.RetagSignal); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	err = wait.Poll(ctx, func() (bool, error) {
		alive := rec.Supervisor.Alive()
		if now, err := d.store.read(rec.ID); err != nil || reflect.DeepEqual(now.Tag, wanted) {
			return true, err
		} else if !alive {
			return false, os.ErrProcessDone
		}
		return false, nil
	})
	if err != nil {
		return fmt.Errorf("wait for supervisor %d to record the new hash: %w", rec.Supervisor.PID, err)
	}
	return nil
}

// writeNextTag leaves a tag for an instance's supervisor, and returns where. It need not outlast a power cut.
func (s store) writeNextTag(id string, tag []byte) (string, error) {
	if s.fallbackDir != "" {
		_ = os.Remove(s.fallback().nextTagPath(id)) // One that a killed refit left would be read first.
	}
	err := os.WriteFile(s.nextTagPath(id), tag, 0o600)
	if err == nil || s.fallbackDir == "" {
		return s.nextTagPath(id), err
	}
	path := s.fallback().nextTagPath(id)
	return path, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, tag, 0o600))
}

func (d *driver) Signal(ctx context.Context, inst runtime.Instance, name string) error {
	signal, err := signals.Parse(name)
	if err != nil {
		return err
	}
	rec, err := d.running(ctx, inst)
	if err != nil {
		return err
	}
	if rec.Reloadable && rec.WorkDir.Deleted() {
		return errFolderDeleted
	}
	if rec.Main == (ps.Identity{}) {
		rec.Main = mainOf(rec.Supervisor)
	}
	if err := rec.Main.Send(signal); err != nil {
		return fmt.Errorf("send %s to process %s: %w", name, rec.Tag.Name, err)
	}
	return nil
}

// mainOf finds the main process of a supervisor from a release that did not record it. The supervisor's other
// children are descendants of that process, so they are younger.
func mainOf(supervisor ps.Identity) ps.Identity {
	var oldest ps.Stat
	for _, stat := range ps.ChildrenByParent()[supervisor.PID] {
		if stat.Session == supervisor.PID && (oldest.PID == 0 || stat.Starttime < oldest.Starttime || stat.Starttime == oldest.Starttime && stat.PID < oldest.PID) {
			oldest = stat
		}
	}
	return ps.IdentityOf(oldest)
}
