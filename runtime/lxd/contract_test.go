package lxd_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"sync"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/internal/contract"
	"refit/runtime/lxd"
	"refit/spec"
)

var incusSocket = flag.String("incus", "", "the socket of a throw-away Incus with the lab's image, to use in place of the lab's LXD")

// client is the daemon's command, and timeout bounds each wait in the contract.
var client, timeout = "lxc", lab.Patience

func TestMain(m *testing.M) {
	if flag.Parse(); *incusSocket != "" {
		client, timeout = "incus", lab.QEMUPatience
		if err := errors.Join(os.Unsetenv("LXD_SOCKET"), os.Unsetenv("LXD_DIR"), os.Setenv("INCUS_SOCKET", *incusSocket)); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// daemon returns the name of the image, once the daemon runs.
func daemon(t *testing.T) string {
	if *incusSocket != "" {
		return lab.LXDImage
	}
	return lab.LXD(t)
}

func TestContract(t *testing.T) {
	image := daemon(t)
	var sites sync.Map // each test's site name
	contract.Run(t, contract.Harness{
		NoLogTimes: true,
		NewDriver: func(t *testing.T, site runtime.Site) runtime.Driver {
			sites.Store(t, site.Name)
			return lxd.New(site)
		},
		Define: func(_ runtime.Site, _ string, b contract.Behaviour) spec.Definition {
			// The script is the container's init, and takes LXD's signal as it would Docker's.
			config := map[string]string{"environment.JOB": b.Script, "raw.lxc": "lxc.init.cmd = /bin/job\nlxc.signal.halt = SIGTERM"}
			return &spec.LXD{Image: image, Config: config, StopGracePeriod: new(time.Second)}
		},
		FilesDir: "/etc/contract",
		DataDir:  "/root",
		Pause: func(t *testing.T, inst runtime.Instance) {
			site, _ := sites.Load(t)
			lab.Run(t, client, "pause", site.(string)+"-"+inst.Name)
		},
		NeverRestarts: true,
		NoExitCodes:   true,
		Parallel:      true,
		Timeout:       timeout,
	})
}

func TestIncusPassesTheSameTests_Long(t *testing.T) {
	host := lab.NewBareHost(t)
	said, err := host.Command(t.Context(), os.Args[0], "-incus", host.StartIncus(), "-test.v", "-test.skip", t.Name()).CombinedOutput()
	if err != nil || !bytes.Contains(said, []byte("--- PASS: TestContract ")) {
		t.Fatalf("%v\n%s", err, said)
	}
}
