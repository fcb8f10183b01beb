package contract_test

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"refit/internal/memengine"
	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/spec"
)

// The suite says what an instance does in shell scripts, so here the engine's program is a real shell.
func TestTheEngineInMemory(t *testing.T) { runInMemory(t, spec.KindProcess) }

func TestTheConfigurerInMemory(t *testing.T) { runInMemory(t, spec.KindSystem) }

func runInMemory(t *testing.T, kind spec.Kind) {
	t.Parallel()
	// Under nohup, the shells would inherit an ignored SIGHUP, which they cannot trap.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	volumes := t.TempDir()
	engine := memengine.New(kind, func(ctx context.Context, p memengine.Process) int {
		command, data := p.Command, filepath.Join(volumes, p.Volume)
		if system, ok := p.Definition.(*spec.System); ok && command == nil {
			command = system.Apply
		} else if command == nil {
			command = p.Definition.(*spec.Process).Command
		}
		if err := os.MkdirAll(data, 0o700); err != nil {
			t.Error(err)
		}
		shell := exec.CommandContext(ctx, command[0], command[1:]...)
		shell.Dir, shell.Env, shell.Stdout, shell.Stderr = p.Dir, append(os.Environ(), "DATA="+data), p.Output, p.Output
		shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
		if shell.Start() != nil {
			return 127
		}
		ended := make(chan error)
		go func() { ended <- shell.Wait() }()
		for {
			select {
			case name := <-p.Signals:
				_ = shell.Process.Signal(unix.SignalNum(name)) // it may just have ended
			case <-ended: // the exit code says how it went
				return shell.ProcessState.ExitCode()
			}
		}
	})
	contract.Run(t, contract.Harness{
		NewDriver: func(_ *testing.T, site runtime.Site) runtime.Driver {
			if kind == spec.KindSystem {
				return memengine.Configurer{Driver: engine.Driver(site)}
			}
			return engine.Driver(site)
		},
		Define: func(_ runtime.Site, _ string, b contract.Behaviour) spec.Definition {
			if kind == spec.KindSystem && b.Lifecycle.Restart == "no" {
				return &spec.System{Apply: []string{"sh", "-c", b.Script}}
			} else if kind == spec.KindSystem {
				return &spec.System{Unit: "restarts.service", Apply: []string{"sh", "-c", b.Script}}
			}
			return &spec.Process{Command: []string{"sh", "-c", b.Script}, Lifecycle: b.Lifecycle}
		},
		FilesDir: "conf",
		DataDir:  "$DATA",
		Pause:    func(_ *testing.T, inst runtime.Instance) { engine.Pause(inst.ID) },
	})
}
