// Package boot tells about this host's present boot.
package boot

import (
	"os"
	"strings"
	"sync"
)

// ID is another at each boot. Where the kernel hides it, it is empty, and every boot passes for the same.
var ID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})

// BySystemd reports whether systemd runs the host.
func BySystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}
