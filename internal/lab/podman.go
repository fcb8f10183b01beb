package lab

import "testing"

// NewPodmanHost is NewHost with Podman in place of Docker. It has the same images, and the command podman.
func NewPodmanHost(t testing.TB) *Host { t.Helper(); return newHost(t, "podman") }

// StopPodman ends the service behind Podman's socket. Its containers live on.
func (h *Host) StopPodman() { h.t.Helper(); h.control("stop", "podman") }

// StartPodman starts it in a host whose Docker has been stopped, until PowerCut.
func (h *Host) StartPodman() { h.t.Helper(); h.control("start", "podman") }
