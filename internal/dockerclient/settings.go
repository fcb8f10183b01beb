package dockerclient

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sys/unix"
)

// Capabilities gives the names in one spelling, such as NET_ADMIN.
func Capabilities(names []string) (plain []string) {
	for _, name := range names {
		plain = append(plain, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
	}
	return plain
}

// OnPodman reports whether an inspection is Podman's, which calls every runtime "oci". DropPodmanDefaults takes that sign away.
func OnPodman(c container.InspectResponse) bool {
	return c.HostConfig != nil && c.HostConfig.Runtime == "oci"
}

// DropPodmanDefaults takes out of an inspection what Podman adds by itself, where Docker says nothing.
// It leaves Docker's containers alone.
func DropPodmanDefaults(c container.InspectResponse) {
	if !OnPodman(c) {
		return
	}
	host := c.HostConfig
	if host.NanoCPUs != 0 { // the same limit, said twice
		host.CPUPeriod, host.CPUQuota = 0, 0
	}
	host.Runtime, host.Annotations, host.MemorySwappiness = "", nil, nil
	if host.PidMode == "private" {
		host.PidMode = ""
	}
	if host.UTSMode == "private" {
		host.UTSMode = ""
	}
	if host.IpcMode.IsShareable() {
		host.IpcMode = ""
	}
	for _, limit := range host.Ulimits {
		limit.Name = strings.ToLower(strings.TrimPrefix(limit.Name, "RLIMIT_"))
	}
	if number, err := strconv.Atoi(c.Config.StopSignal); err == nil && syscall.Signal(number) == syscall.SIGTERM {
		c.Config.StopSignal = ""
	} else if err == nil {
		c.Config.StopSignal = cmp.Or(unix.SignalName(syscall.Signal(number)), c.Config.StopSignal)
	}
	c.Config.Env = slices.DeleteFunc(c.Config.Env, func(entry string) bool {
		return entry == "container=podman" || entry == "HOSTNAME="+c.Config.Hostname
	})
}
