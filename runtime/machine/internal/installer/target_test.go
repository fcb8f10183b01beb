package installer

import (
	"fmt"
	"slices"
	"testing"
)

func TestABMCThatFollowsIPMIsByteOrderMatchesItsFirmware(t *testing.T) {
	check(t, checkUUID("01eeddcc-bbaa-9988-7766-554433221100", inventory{UUID: serverUUID}))
}

func TestAnEmptySerialMatchesNoDisk(t *testing.T) {
	_, err := chooseDisk(job{UUID: serverUUID, MAC: serverMAC}, inventory{UUID: serverUUID, MACs: []string{serverMAC}, Disks: []disk{{}}})
	wantError(t, err, ErrNoSuchDisk, "no serial")
}

func TestDisksInSysfs(t *testing.T) {
	dir := t.TempDir()
	for path, content := range map[string]string{
		"vda/serial": "VIRTIO", "vda/device/uevent": "",
		"sda/device/vpd_pg80": "\x00\x80\x00\x0e    WD-1 2  \x00\x00junk", "sda/device/model": "WDC Red   \n", "sda/device/type": "0\n",
		"sdb/device/vpd_pg80":   "\x00\x80\x00\xffSHORT",
		"sdc/device/vpd_pg80":   "\x00\x83\x00\x04PAGE",
		"sdd/device/vpd_pg80":   "\x00",
		"mmcblk0/device/serial": "0x1234abcd\n", "mmcblk0/device/name": "EMMC\n", "mmcblk0/device/type": "MMC\n",
		"mmcblk0boot0/device/serial": "0x1234abcd\n",
		"nvme0n1/device/serial":      "ONE    \n",
		"nvme0c0n1/device/serial":    "ONE    \n", "nvme0c0n1/hidden": "1\n",
		"nvme1n1/device/serial":   "TWO\n",
		"nvme1c1n1/device/serial": "TWO\n", "nvme1c1n1/hidden": "1\n",
		"nvme1c2n1/device/serial": "TWO\n", "nvme1c2n1/hidden": "1\n",
		"sr0/device/type": "5\n", "fd0/device/uevent": "", "loop0/size": "8\n", "ram0/size": "8\n",
	} {
		put(t, dir+"/block/"+path, content)
	}
	var got []string
	for _, d := range sysfs(dir).inventory().Disks {
		got = append(got, fmt.Sprint(d.Name, "|", d.Serial, "|", d.Model))
	}
	want := []string{
		"mmcblk0|0x1234abcd|EMMC", "nvme0n1|ONE|", "nvme1n1|TWO|", "sda|WD-1 2|WDC Red", "sdb|SHORT|", "sdc||", "sdd||", "vda|VIRTIO|",
		"nvme1c1n1|TWO|", "nvme1c2n1|TWO|",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
