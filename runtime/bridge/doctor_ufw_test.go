//go:build linux

package bridge

import (
	"slices"
	"testing"
)

func TestUFWsRulesForAPortAreCopiedInPlace(t *testing.T) {
	got := ufwCopies(`Added user rules (see 'ufw status' for running firewall):
ufw allow in on eth0 to any app 'Nginx Full'
ufw allow 22/tcp comment 'also on eth0 for now'
ufw allow in on eth0.100
ufw route allow in on wg0 out on eth0
ufw deny in on br0 to any port 25
ufw deny in on eth0 to any port 25
ufw allow in on eth0 from fd00::/64`, "eth0", "br0")
	want := []string{
		"ufw route insert 4 allow in on wg0 out on br0", "ufw insert 1 allow in on br0 to any app 'Nginx Full'", "ufw allow in on br0 from fd00::/64",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
