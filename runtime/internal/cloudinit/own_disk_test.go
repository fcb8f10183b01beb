package cloudinit

import (
	"os/exec"
	"strings"
	"testing"
)

// twoDisks has the seed on sda, and LVM on each of sda and sdb.
const twoDisks = `
mkdir -p proc/self dev/mapper sys/dev/block sys/class/block
add() { # PATH NUMBER MARK
  mkdir -p sys/devices/$1/$3
  echo $2 >sys/devices/$1/dev
  ln -s $PWD/sys/devices/$1 sys/dev/block/$2
  ln -s $PWD/sys/devices/$1 sys/class/block/
}
add sda 8:0 device; add sda/sda1 8:1 partition; add sda/sda64 259:0 partition
add sdb 8:16 device; add sdb/sdb1 8:17 partition
add dm-0 253:0 slaves; ln -s ../../sda/sda1 sys/devices/dm-0/slaves/
add dm-1 253:1 slaves; ln -s ../../sdb/sdb1 sys/devices/dm-1/slaves/
ln -s ../dm-1 dev/mapper/old
`

func TestOnlyASystemOnTheSeedsDiskTakesIt(t *testing.T) {
	top := t.TempDir()
	run := func(script string) (string, error) {
		command := exec.CommandContext(t.Context(), "sh", "-c", script, "sh", top)
		command.Dir = top
		output, err := command.CombinedOutput()
		return string(output), err
	}
	if output, err := run("set -e" + twoDisks); err != nil {
		t.Fatal(output, err)
	}
	for root, want := range map[string]bool{
		"8:1 / / rw shared:1 - ext4 /dev/root rw":      true,
		"8:17 / / rw shared:1 - ext4 /dev/root rw":     false,
		"8:16 / / rw - ext4 /dev/sdb rw":               false,
		"253:0 / / rw - xfs /dev/mapper/new rw":        true,
		"253:1 / / rw - xfs /dev/mapper/old rw":        false,
		"0:31 /root / rw - btrfs /dev/sda1 rw":         true,
		"0:31 /root / rw - btrfs /dev/mapper/old rw":   false,
		"0:32 / / rw shared:1 - zfs rpool/ROOT rw,acl": true,
	} {
		mounts := []string{"1 1 0:2 / / rw - rootfs rootfs rw", "2 1 " + root, "3 2 259:0 / /run/refit-seed ro - iso9660 /dev/sda64 ro"}
		output, err := run("echo '" + strings.Join(mounts, "\n") + "' >proc/self/mountinfo\n" + string(ownDiskScript))
		if (err == nil) != want || output != "" {
			t.Errorf("%s: got %q and %v, want %t", root, output, err, want)
		}
	}
}
