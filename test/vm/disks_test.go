package vm

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// image makes a blank file that QEMU's user can reach.
func (s *site) image(name, size string) string {
	path := "/var/lib/" + s.Name + "-" + name
	s.onHost("qemu-img", "create", "-f", "qcow2", path, size)
	s.t.Cleanup(func() { _ = os.Remove(path) })
	return path
}

func TestNoChangeToADiskCostsItsData_Long(t *testing.T) {
	s := newSite(t, "")
	base, other, own := s.image("base.qcow2", "8M"), s.image("other.qcow2", "9M"), s.image("own.qcow2", "2M")
	disks := func(root string) {
		s.declare(fmt.Sprintf("disk: {%s}\ndisks: [{name: scratch, size: 3MiB}, {name: own, path: %s}]", root, own))
	}
	disks("size: 4MiB, base: " + base)
	s.Prints(1, "deploy", "would cut off its base of 8MiB")
	disks("base: " + base)
	s.OK("deploy")
	s.inGuest("echo kept >/root/data; sync")
	same := s.untouched()

	for root, refusal := range map[string]string{
		"base: " + other:                 "was made from another base",
		"size: 8MiB":                     "was made from another base",
		"size: 7MiB, base: " + base:      "shrinking it to 7MiB would lose data",
		"pool: elsewhere, base: " + base: `not in an active pool "elsewhere"`,
	} {
		disks(root)
		s.Prints(0, "plan", refusal)
		s.Prints(1, "deploy", refusal, "it keeps running revision")
	}
	for _, file := range s.data() {
		s.onHost("mv", file, file+".moved")
		disks("size: 9MiB, base: " + base)
		s.Prints(1, "deploy", ".qcow2 is missing", "it keeps running revision")
		s.onHost("mv", file+".moved", file)
	}
	same()

	s.onHost("sh", "-c", "echo overwritten >"+base)
	disks("size: 12MiB, base: " + base)
	s.OK("deploy")
	s.expectInGuest("cat /root/data; for d in a b c; do echo $(($(cat /sys/block/vd$d/size) / 2048)); done; cat /sys/block/vdb/serial", "kept\n12\n3\n2\nscratch")

	s.virsh("snapshot-create-as", "--disk-only", "--diskspec", "vdb,snapshot=no", "--diskspec", "vdc,snapshot=no")
	s.Write("page", "second")
	s.Prints(1, "deploy", "after an external snapshot")
	s.OK("destroy", "--yes")
	s.Prints(1, "deploy", "writing to that would spoil it")

	copied := s.image("copy.qcow2", "1M")
	s.onHost("cp", "/var/lib/libvirt/images/refit."+s.Name+".db.disk.qcow2", copied)
	s.declare("disk: {path: " + copied + "}")
	s.Prints(1, "deploy", "which `destroy --data` deletes")
	s.Write("foreign.xml", fmt.Sprintf(`<domain type='qemu'><name>%s</name><memory unit='MiB'>16</memory><os><type>hvm</type></os>
		<devices><disk><driver type='qcow2'/><source file='%s'/><target dev='vda'/></disk></devices></domain>`, s.Name, copied))
	s.onHost("virsh", "define", s.Path("foreign.xml"))
	s.Prints(1, "destroy --yes --data", "no disk was deleted")
	s.onHost("virsh", "undefine", s.Name)

	expect(t, "files after destroy", len(s.data()), 4)
	s.OK("destroy", "--yes", "--data")
	expect(t, "files after destroy --data", len(s.data()), 0)
	s.onHost("qemu-img", "check", own)
}

func TestABaseFromTheWebIsVerifiedAndBootsByItself_Long(t *testing.T) {
	s := newSite(t, "")
	content, err := os.ReadFile(s.guest.Disk)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.FileServer(http.Dir("/")))
	defer server.Close()
	declare := func(digest string) {
		s.declare(fmt.Sprintf(noKernel+"disk: {base: {url: '%s%s?token=hush', sha256: '%s'}}", server.URL, s.guest.Disk, digest))
	}

	declare(strings.Repeat("0", 64))
	if said := s.Prints(1, "deploy", "has the SHA-256"); strings.Contains(said.Output(), "hush") {
		t.Errorf("the address's token was shown: %s", said)
	}
	expect(t, "files after a wrong digest", len(s.data()), 0)

	declare(fmt.Sprintf("%x", sha256.Sum256(content)))
	s.OK("deploy")
	s.expectInGuest("cat /www/index.html", "first")
	server.Close()
	s.Prints(0, "deploy --pull", "nothing to do")
}
