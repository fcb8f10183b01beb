package netboot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"

	"refit/spec"
)

func TestAnotherProcessHasTheInterface(t *testing.T) {
	const mark = "NETBOOT_TEST_LOCKS"
	config := spec.Netboot{Interface: "lan"}
	defer func(before string) { lockDir = before }(lockDir)
	if lockDir = os.Getenv(mark); lockDir != "" {
		must(Reserve(t.Context(), config, nil))
		fmt.Println("reserved")
		must(io.ReadAll(os.Stdin))
		return
	}
	lockDir = t.TempDir()
	other := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	other.Env = append(os.Environ(), mark+"="+lockDir)
	must(other.StdinPipe())
	said := bufio.NewReader(must(other.StdoutPipe()))
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	defer other.Wait() //nolint:errcheck // it is killed
	must(said.ReadString('\n'))
	unexpected := func(line string) { t.Fatal(line) }

	must(Reserve(t.Context(), spec.Netboot{Interface: "other-lan"}, unexpected))()
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Reserve(ctx, config, func(string) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("while the other lives: %v", err)
	}
	release := must(Reserve(t.Context(), config, func(line string) {
		wantText(t, line, "waiting for another refit, which is booting a server on lan")
		_ = other.Process.Kill()
	}))
	_ = other.Process.Kill()

	second := must(Reserve(t.Context(), config, unexpected))
	release()
	release()
	lock := flock.New(filepath.Join(lockDir, "netboot-lan.lock"))
	defer lock.Close()
	if must(lock.TryLock()) {
		t.Fatal("freed while it had a user")
	}
	if second(); !must(lock.TryLock()) {
		t.Error("not freed by its last user")
	}
}
