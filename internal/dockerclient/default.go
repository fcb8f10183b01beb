package dockerclient

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/docker/client"
)

// Engine is a program that serves Docker's API.
type Engine string

// The engines.
const (
	Docker Engine = "Docker"
	Podman Engine = "Podman"
)

// PodmanHost is where root's Podman listens.
const PodmanHost = "unix:///run/podman/podman.sock"

// defaultHost is the address to use when nothing names one. It goes by what is installed, and not by what
// answers, so that a Docker that is down or still starting is waited for.
func defaultHost(previous Engine) string {
	switch {
	case previous == Docker, Expected(client.DefaultDockerHost) == Podman:
	case previous == Podman, !hasDocker() && hasPodman():
		return PodmanHost
	}
	return client.DefaultDockerHost
}

// Expected tells the engine from its address, for when it does not answer. The package podman-docker
// makes Docker's socket a link to Podman's.
func Expected(host string) Engine {
	socket, local := strings.CutPrefix(host, "unix://")
	if target, err := os.Readlink(socket); local && err == nil {
		socket = target
	}
	if local && filepath.Base(socket) == "podman.sock" {
		return Podman
	}
	return Docker
}

// hasDocker also counts the containers of a Docker whose package is gone, as it is during some upgrades.
func hasDocker() bool {
	containers, _ := os.ReadDir("/var/lib/docker/containers") // where that fails, the other signs decide
	return len(containers) > 0 || installed("dockerd") || exists("/snap/docker/current") || exists(socketOf(client.DefaultDockerHost))
}

func hasPodman() bool { return installed("podman") || exists(socketOf(PodmanHost)) }

// installed looks beyond $PATH, which is short under cron.
func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil || slices.ContainsFunc([]string{"/usr/bin", "/usr/sbin", "/usr/local/bin"}, func(folder string) bool {
		return exists(filepath.Join(folder, program))
	})
}

func socketOf(host string) string { return strings.TrimPrefix(host, "unix://") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
