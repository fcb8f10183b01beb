package installer

import (
	"fmt"
	"strings"
	"testing"
)

const usualLine = "initrd=a rdinit=/refit refit.url=http://10.0.0.2:80/token refit.mac=52:54:00:00:00:01 refit.ip=10.0.0.5/255.255.254.0 quiet\n"

func TestOnlyItsOwnKernelLineStartsTheInstaller(t *testing.T) {
	for line, want := range map[string]bool{
		usualLine:                   true,
		usualLine + " rdinit=/init": false,
		"rdinit=/refit":             false,
		"root=/dev/sda1 quiet":      false,
	} {
		if parseCmdline(line).asksForInstaller() != want {
			t.Errorf("%q: want %t", line, want)
		}
	}
}

func TestSettings(t *testing.T) {
	for extra, want := range map[string]string{
		"":                                      "10.0.0.2 52:54:00:00:00:01 10.0.0.5/23 5s <nil>",
		`refit.ip=10.0.0.6/8 refit.settle="1m"`: "10.0.0.6/8 1m0s <nil>",
		"refit.ip=10.0.0.6/":                    "refit.ip=10.0.0.6/ on",
		"refit.ip=10.0.0.6/255.0.255.0":         "its netmask",
		"refit.mac=":                            "not a MAC",
		"refit.settle=30":                       "such as 30s",
		"refit.url=http://name/token":           "no IPv4 address",
	} {
		s, err := parseCmdline(usualLine + extra).settings()
		if got := fmt.Sprint(s.host, s.mac, s.address, s.settle, err); !strings.Contains(got, want) || strings.Contains(got, "token") {
			t.Errorf("%q gives %q, want %q", extra, got, want)
		}
	}
}
