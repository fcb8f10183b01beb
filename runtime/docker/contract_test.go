package docker_test

import (
	"os"
	"testing"

	"refit/internal/lab"
	"refit/runtime"
	"refit/runtime/docker"
	"refit/runtime/internal/contract"
	"refit/spec"
)

func TestContract(t *testing.T) {
	lab.Docker(t)
	t.Parallel()
	runContract(t, os.Getenv("DOCKER_HOST"))
}

func TestContractOnPodman(t *testing.T) {
	if inPodmanHost(t) {
		runContract(t, podmanSocket)
	}
}

func runContract(t *testing.T, address string) {
	contract.Run(t, contract.Harness{
		NewDriver: func(_ *testing.T, site runtime.Site) runtime.Driver { return docker.NewAt(address, site) },
		Define: func(site runtime.Site, workload string, b contract.Behaviour) spec.Definition {
			return &spec.Container{
				Image:     "busybox:lab",
				Command:   []string{"sh", "-c", b.Script},
				Mounts:    []spec.Mount{{Type: "volume", Source: site.Name + "_" + workload, Target: "/data"}},
				Lifecycle: b.Lifecycle,
			}
		},
		FilesDir: "/etc/contract",
		DataDir:  "/data",
		Pause:    func(t *testing.T, inst runtime.Instance) { lab.Run(t, "docker", "--host", address, "pause", inst.ID) },
		Parallel: true,
	})
}
