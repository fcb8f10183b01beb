package probe

import (
	"os"
	"os/exec"
	"sync"
	"testing"

	"refit/runtime"
	"refit/spec"
)

// child starts a process that holds the files until the test ends.
func child(t *testing.T, files ...*os.File) int {
	t.Helper()
	cat := exec.Command("cat")
	cat.ExtraFiles = files
	input, err := cat.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cat.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { input.Close(); _ = cat.Wait() })
	return cat.Process.Pid
}

func TestOnASharedNetworkOnlyTheInstancesOwnListenerCounts(t *testing.T) {
	listener, port := listen(t)
	check := func(pid int, want string) {
		t.Helper()
		for _, host := range []string{"", loopback} {
			expectAnswer(t, ask(t, runtime.Instance{SharesNetwork: true, PID: pid}, spec.Ready{Port: port, Host: host}), want)
		}
	}
	stranger := child(t)
	check(os.Getpid(), "")
	check(stranger, "another program listens there")

	// From here on only a child has the socket.
	socket, err := listener.File()
	if err != nil {
		t.Fatal(err)
	}
	heir := child(t, socket)
	socket.Close()
	listener.Close()
	check(heir, "")
	check(os.Getpid(), "")
	check(stranger, "another program listens there")

	listener, port = listen(t)
	listener.Close()
	check(os.Getpid(), "nothing listens there")
}

func TestProbesThatWaitTogetherShareAScanOfProc(t *testing.T) {
	const probes = 100
	_, port := listen(t)
	before := scans.begun.Load()
	var asked, ended sync.WaitGroup
	asked.Add(probes)
	scans.Lock()
	for range probes {
		ended.Go(func() {
			asked.Done()
			_, err := listenerOf(os.Getpid(), port)
			expectAnswer(t, err, "")
		})
	}
	asked.Wait()
	scans.Unlock()
	if ended.Wait(); scans.begun.Load()-before > probes/2 {
		t.Errorf("%d scans", scans.begun.Load()-before)
	}
}
