package lxd

import (
	"os"
	"testing"

	"refit/internal/lab"
)

// copyExample makes the site examples/lxd, with another image.
func (s *site) copyExample(image string) {
	s.t.Helper()
	s.Remove("refit.yaml")
	expect(s.t, "copying the example", os.CopyFS(s.Dir, os.DirFS("../../examples/lxd")), nil)
	s.Edit("refit.yaml", "site: boxes", "site: "+s.Name)
	s.Edit("refit.yaml", "image: ubuntu-24.04", "image: "+image)
	s.Edit("refit.yaml", "  cache:", "  web:")
}

func TestTheExampleDeploys(t *testing.T) {
	s, _ := newSiteOnLAN(t, lab.NewBareHost)
	s.copyExample("missing")
	s.Prints(1, "deploy", `LXD has no image "missing"`, "lxc image copy")
	s.Edit("refit.yaml", "image: missing", "image: busybox-lab")
	s.OK("deploy")
	expect(t, "its greeting", s.inGuest("cat /etc/motd"), "Hello from refit, at "+s.address("web"))
}
