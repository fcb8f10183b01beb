package netboot

import (
	"fmt"
	"slices"
	"strings"
)

// script is what iPXE runs. If a step fails, it tells refit and goes back to the firmware. It needs a.mu.
func (a *Armed) script() string {
	return fmt.Sprintf(`#!ipxe
imgfree
kernel --name kernel %[1]s/kernel %[2]s || goto failed
initrd --name initrd %[1]s/initrd || goto failed
boot kernel ||
:failed
imgfetch %[1]s/failed?errno=${errno} ||
exit 1
`, a.responder.url(a.filesToken), a.kernelLine())
}

func (a *Armed) kernelLine() string {
	words := []string{
		"initrd=initrd", // by which Linux asks UEFI for it
		"rdinit=/refit",
		"refit.url=" + a.responder.url(a.installerToken),
		"refit.mac=" + a.mac.String(),
		"refit.ip=" + a.installer.String() + "/${netX/netmask}",
		"quiet", // or Linux prints this line, with the token, on a console that is logged
	}
	extra := strings.Fields(a.config.Cmdline)
	// Linux uses only the first serial port that is named, so the operator's consoles replace these.
	if !slices.ContainsFunc(extra, func(word string) bool { return strings.HasPrefix(word, "console=") }) {
		words = append(words, "console=tty0", "console=ttyS0,115200")
	}
	return strings.Join(append(words, extra...), " ")
}
