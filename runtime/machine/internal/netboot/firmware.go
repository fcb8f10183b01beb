package netboot

import (
	"fmt"
	"os"
	"strings"
)

// firmware is a kind of network boot client.
type firmware struct {
	name string
	uefi bool
	// http is set for one that fetches its loader by HTTP, and not by TFTP.
	http   bool
	loader loader
}

// loader is a build of iPXE.
type loader struct {
	name string
	// paths are where the distributions' packages have it, the best first.
	paths []string
}

// The snponly and undionly builds use the firmware's own driver, and only the port that loaded them.
var (
	biosLoader = loader{"undionly.kpxe", []string{"/usr/lib/ipxe/undionly.kpxe", "/usr/share/ipxe/undionly.kpxe"}}
	uefiLoader = loader{"snponly.efi", []string{
		"/usr/lib/ipxe/snponly.efi", "/usr/share/ipxe/ipxe-snponly-x86_64.efi",
		"/usr/lib/ipxe/ipxe-amd64.efi", "/usr/lib/ipxe/ipxe.efi", "/usr/share/ipxe/ipxe-x86_64.efi",
	}}
)

// firmwares are those that can run the installer, by IANA's processor architecture type.
var firmwares = map[uint16]firmware{
	0:  {name: "BIOS", loader: biosLoader},
	7:  {name: "UEFI", uefi: true, loader: uefiLoader},
	9:  {name: "UEFI", uefi: true, loader: uefiLoader},
	16: {name: "UEFI HTTP", uefi: true, http: true, loader: uefiLoader},
}

func (l loader) find() (string, error) {
	for _, path := range l.paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			return path, nil
		}
	}
	return "", fmt.Errorf("this host has no %s (at %s); install the package ipxe, or ipxe-bootimgs on Fedora and RHEL",
		l.name, strings.Join(l.paths[:min(2, len(l.paths))], " or "))
}

func (l loader) read() ([]byte, error) {
	path, err := l.find()
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// openLoader returns the loader that the server was offered, if it has that name, or nil.
func (a *Armed) openLoader(name string) []byte {
	a.mu.Lock()
	defer a.mu.Unlock()
	if name != a.firmware.loader.name {
		return nil
	}
	content, err := a.firmware.loader.read()
	if err != nil {
		a.fail(err)
		return nil
	}
	a.reach(loaderAsked)
	return content
}
