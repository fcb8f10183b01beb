package dockerclient

import (
	"reflect"
	"testing"

	"github.com/docker/docker/api/types/container"
)

func TestOnlyWhatPodmanAddsIsDropped(t *testing.T) {
	inspection := func(runtime, pid, limit, signal string, env ...string) container.InspectResponse {
		host := &container.HostConfig{Runtime: runtime, PidMode: container.PidMode(pid)}
		host.Ulimits = []*container.Ulimit{{Name: limit, Soft: 9}}
		return container.InspectResponse{
			ContainerJSONBase: &container.ContainerJSONBase{HostConfig: host},
			Config:            &container.Config{Hostname: "web", StopSignal: signal, Env: env},
		}
	}
	for name, c := range map[string]struct{ got, want container.InspectResponse }{
		"Podman's defaults": {inspection("oci", "private", "RLIMIT_NOFILE", "15", "A=1", "container=podman", "HOSTNAME=web"), inspection("", "", "nofile", "", "A=1")},
		"the user's choice": {inspection("oci", "host", "RLIMIT_CORE", "3", "HOSTNAME=other"), inspection("", "host", "core", "SIGQUIT", "HOSTNAME=other")},
		"Docker's":          {inspection("runc", "", "core", "15", "HOSTNAME=web"), inspection("runc", "", "core", "15", "HOSTNAME=web")},
	} {
		if DropPodmanDefaults(c.got); !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %+v with %q", name, c.got.HostConfig, c.got.Config.Env)
		}
	}
}
