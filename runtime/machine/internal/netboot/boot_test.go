//go:build linux

package netboot

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
	"refit/spec"
)

// reporter stands in for the installer, on the tiny guest's initrd.
const reporter = `#!/bin/sh
export PATH=/bin
mount -t proc proc /proc
for module in /modules/*; do insmod "$module"; done
for word in $(cat /proc/cmdline); do
  case $word in refit.url=*) url=${word#*=} ;; refit.ip=*) ip=${word#*=} ;; esac
done
ifconfig eth0 "${ip%/*}" netmask "${ip#*/}" up
wget -q -O /dev/null --post-data "$(cat /proc/cmdline)" "$url/report"
sleep 1000
`

func TestFirmwareBoots_Long(t *testing.T) {
	if !inOwnHost(t) {
		return
	}
	servers := func(args ...string) string {
		return lab.Run(t, append([]string{"../../../../lab/servers"}, args...)...)
	}
	guest, folder := lab.Run(t, "../../../../lab/labhost", "guest", "tiny"), t.TempDir()
	// The packed initrd ends off a multiple of 4 bytes.
	lab.Run(t, "sh", "-ec", `cd "$0"; install "$1" refit; echo refit | busybox cpio -o -H newc >part
		gzip -1 <"$2/initrd" >initrd; [ $(($(wc -c <initrd) % 4)) != 0 ] || truncate -s +1 initrd`, folder, writeFile(t, reporter), guest)

	for i, test := range []struct {
		name, firmware string
		takenPort      string
		kernel         string
		want           string
	}{
		{name: "BIOS_iPXE", firmware: "bios", takenPort: ":69", want: "iPXE asks for a network boot (BIOS)"},
		{name: "UEFI_iPXE", firmware: "uefi", want: "iPXE asks for a network boot (UEFI)"},
		{name: "UEFI_PXE", firmware: "uefi-pxe", want: "the firmware asks for a network boot (UEFI)"},
		{name: "UEFI_HTTP", firmware: "uefi-pxe", takenPort: ":69", want: "the firmware asks for a network boot (UEFI HTTP)"},
		{name: "no_kernel", firmware: "bios", kernel: "installer-initrd", want: "could not load or start the kernel (see https://ipxe.org/2e0"},
	} {
		t.Run(test.name, func(t *testing.T) {
			n := fmt.Sprint(i + 1)
			console := filepath.Join(servers("add", n, "firmware="+test.firmware), "console")
			if test.takenPort != "" {
				defer must(net.ListenPacket("udp4", test.takenPort)).Close()
			}
			config := spec.Netboot{
				Interface: "br-lan", Kernel: guest + "/vmlinuz", Initrd: folder + "/initrd", Port: 8069, Timeout: 6 * time.Minute,
				Cmdline: `mitigations=off cryptomgr.notests note="a|b $c" -x`,
			}
			if test.kernel != "" {
				config.Kernel = guest + "/" + test.kernel
			}
			var lines []string
			cmdline := make(chan string, 1)
			armed := must(Arm(t.Context(), config, Boot{
				MAC: "52:54:00:00:00:0" + n, Parts: []Part{bytes.NewReader(must(os.ReadFile(folder + "/part")))},
				Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { cmdline <- string(must(io.ReadAll(r.Body))) }),
				Report:  func(line string) { t.Log(line); lines = append(lines, line) },
			}))
			defer armed.Close()
			servers("on", n, "network")
			defer servers("off", n)
			err := armed.Wait(t.Context())
			if test.kernel != "" {
				wantText(t, err, test.want)
				return
			}
			if err != nil {
				t.Fatalf("%v\n%q", err, must(os.ReadFile(console)))
			}
			wantText(t, <-cmdline, "refit.mac=52:54:00:00:00:0"+n, "/255.255.255.0 ", " "+config.Cmdline)
			armed.Close()
			wantText(t, lines, test.want)
			if strings.Contains(string(must(os.ReadFile(console))), armed.installerToken) {
				t.Error("the console shows the installer's token")
			}
		})
	}
}
