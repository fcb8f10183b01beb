//go:build linux

package ps

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/prometheus/procfs"
)

func TestAStatusIsReadAsProcfsReadsItWhateverTheProgramsName(t *testing.T) {
	program := filepath.Join(t.TempDir(), "a) Z 1\n(b")
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(program, "-c", "read line")
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer cmd.Wait() //nolint:errcheck // read fails at the end of its input
	defer input.Close()

	proc, _ := procfs.NewProc(cmd.Process.Pid)
	theirs, err := proc.Stat()
	if err != nil {
		t.Fatal(err)
	}
	got, alive := LiveStat(proc.PID)
	want := Stat{PID: proc.PID, PPID: os.Getpid(), PGRP: theirs.PGRP, Session: theirs.Session, State: got.State, NumThreads: 1, Starttime: theirs.Starttime}
	if !alive || got != want {
		t.Errorf("got %+v and %t, want %+v", got, alive, want)
	}
	if !slices.ContainsFunc(Descendants(), func(s Stat) bool { return s.PID == proc.PID }) {
		t.Errorf("it is not among %+v", Descendants())
	}
}
