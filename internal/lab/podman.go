package lab

import "testing"

// NewPodmanHost is NewHost with Podman in place of Docker. It has the same images, and the command podman.
func NewPodmanHost(t testing.TB) *Host { t.Helper(); return newHost(t, "podman") }

// PodmanHost is the DOCKER_HOST by which the test itself reaches the host's Podman, until PowerCut.
func (h *Host) PodmanHost() string {
	h.t.Helper()
	return "unix:///proc/" + h.control("pid") + "/root/run/podman/podman.sock"
}

// StopPodman ends the service behind Podman's socket. Its containers live on.
func (h *Host) StopPodman() { h.t.Helper(); h.control("stop", "podman") }

// StartPodman starts it in a host whose Docker has been stopped, until PowerCut.
func (h *Host) StartPodman() { h.t.Helper(); h.control("start", "podman") }
