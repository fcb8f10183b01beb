package foreign

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"refit/internal/statefile"
	"refit/runtime"
)

// ReadUnit returns how a systemd unit is enabled, and whether it runs. It changes nothing.
func ReadUnit(ctx context.Context, name string) (*runtime.Unit, error) {
	// Only systemd knows of a unit that is waiting to be restarted.
	state, err := Systemctl(ctx, "show", "--property=ActiveState", "--value", name)
	if err != nil {
		return nil, err
	}
	unit := &runtime.Unit{Name: name, Running: !slices.Contains([]string{"inactive", "failed"}, state), Links: map[string]string{}}
	for _, link := range enablingLinks(os.DirFS("/")) {
		if link = "/" + link; filepath.Base(link) == name {
			if unit.Links[link], err = os.Readlink(link); err != nil {
				return nil, err
			}
		}
	}
	return unit, nil
}

// DisableUnit disables and stops the unit, and can be repeated. It removes the links itself, as
// `systemctl enable` would not bring back all that `systemctl disable` removes.
func DisableUnit(ctx context.Context, unit runtime.Unit) error {
	for link := range unit.Links {
		err := statefile.IgnoreMissing(os.Remove(link))
		if err == nil {
			err = statefile.IgnoreMissing(statefile.SyncDir(filepath.Dir(link)))
		}
		if err != nil {
			return err
		}
	}
	if _, err := Systemctl(ctx, "daemon-reload"); err != nil {
		return err
	}
	now, err := ReadUnit(ctx, unit.Name)
	if err == nil && now.Running {
		_, err = Systemctl(ctx, "stop", unit.Name)
		resetFailed(ctx, unit)
	}
	return err
}

// RestoreUnit undoes DisableUnit, and can be repeated.
func RestoreUnit(ctx context.Context, unit runtime.Unit) error {
	for link, target := range unit.Links {
		err := os.MkdirAll(filepath.Dir(link), 0o755)
		if err == nil {
			err = os.Symlink(target, link)
		}
		if err == nil || errors.Is(err, fs.ErrExist) {
			err = statefile.SyncDir(filepath.Dir(link))
		}
		if err != nil {
			return err
		}
	}
	_, err := Systemctl(ctx, "daemon-reload")
	if err == nil && unit.Running {
		resetFailed(ctx, unit)
		_, err = Systemctl(ctx, "start", unit.Name)
	}
	return err
}

// resetFailed clears the failure of a container that had to be killed, and the unit's limit on starts.
func resetFailed(ctx context.Context, unit runtime.Unit) {
	_, _ = Systemctl(ctx, "reset-failed", unit.Name) // systemd forgets a stopped unit that has not failed
}

// SystemdEnv is the environment for systemd's own programs. With the agent's NOTIFY_SOCKET, they would report their exit
// there, and systemd would log a complaint each time.
func SystemdEnv() []string {
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "NOTIFY_SOCKET=") }), "TZ=UTC")
}

// Systemctl runs that program, and returns its output. Times in it are in UTC.
func Systemctl(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, "systemctl", append([]string{"--no-ask-password"}, args...)...)
	command.Stderr, command.SysProcAttr = &stderr, &syscall.SysProcAttr{Setpgid: true} // out of the reach of Ctrl-C
	command.Env = SystemdEnv()
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("`systemctl %s` failed: %s", strings.Join(args, " "), cmp.Or(strings.Join(strings.Fields(stderr.String()), " "), err.Error()))
	}
	return strings.TrimSpace(string(output)), nil
}
