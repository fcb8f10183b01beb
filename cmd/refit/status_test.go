package main

import (
	"testing"
	"time"
)

func TestImagesAndUptimesAreShortInATable(t *testing.T) {
	for image, want := range map[string]string{
		"": "-", "quay.io:5000/kolla/nova-api:2025.1": "nova-api:2025.1", "nginx@sha256:0123456789abcdef": "nginx@01234567", "nginx:1.27@sha256:0123456789abcdef": "nginx:1.27",
		"neutron-openvswitch-agent:2025.1-debian-bookworm": "neutron-openv..bian-bookworm",
	} {
		if got := shortImage(image); got != want {
			t.Errorf("%q is shown as %q, want %q", image, got, want)
		}
	}
	now := time.Now()
	for up, want := range map[time.Duration]string{-time.Hour: "0s", 119 * time.Second: "119s", 90 * time.Minute: "90m", 47 * time.Hour: "47h", 100 * time.Hour: "4d"} {
		if got := uptime(now.Add(-up), now); got != want {
			t.Errorf("%s is shown as %q, want %q", up, got, want)
		}
	}
}
