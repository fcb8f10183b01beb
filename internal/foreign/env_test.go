package foreign

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSystemctlDoesNotGetTheAgentsSocket(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "systemctl"), []byte("#!/bin/sh\necho ${NOTIFY_SOCKET-none}\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir)
	t.Setenv("NOTIFY_SOCKET", "@agent")
	if got, err := Systemctl(t.Context(), "show"); got != "none" || err != nil {
		t.Errorf("it sees the socket %q, with the error %v", got, err)
	}
}
