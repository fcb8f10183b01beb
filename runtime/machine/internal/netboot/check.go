package netboot

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"refit/spec"
)

// Check returns what would stop any server from booting, and warnings on what would stop only some.
// It answers nobody, waits for no lock, and may be called while servers are armed.
func Check(config spec.Netboot) (warnings []string, err error) {
	files, filesErr := openBootFiles(config)
	if filesErr == nil {
		defer files.close()
		if !files.packedKernel() {
			warnings = append(warnings, fmt.Sprintf("netboot.kernel: %s does not look like a kernel that firmware can start; use a vmlinuz", config.Kernel))
		}
	}
	for _, architecture := range slices.Sorted(maps.Keys(firmwares)) {
		if _, err := firmwares[architecture].loader.find(); err != nil && !firmwares[architecture].http {
			warnings = append(warnings, fmt.Sprintf("a server with %s boots only if its network card has iPXE, as %v", firmwares[architecture].name, err))
		}
	}
	taken, portsErr := checkPorts(config)
	return append(slices.Compact(warnings), taken...), errors.Join(portsErr, filesErr)
}

// checkPorts listens for a moment, with nobody armed.
func checkPorts(config spec.Netboot) (warnings []string, err error) {
	if _, _, err := findInterface(config.Interface); err != nil {
		return nil, err
	}
	held, err := tryClaim(config.Interface)
	if held == nil { // without an error, the ports are another refit's for now
		return nil, err
	}
	defer held.release()
	claimsMu.Lock()
	defer claimsMu.Unlock()
	opened := held.listeners
	if opened == nil {
		if opened, err = listen(config); err != nil {
			return nil, err
		}
		defer opened.close()
	}
	if err := opened.responder.noTFTP; err != nil {
		warnings = append(warnings, fmt.Sprintf("a server boots only if it has iPXE or UEFI HTTP boot, as %v", err))
	}
	if opened.noPXE != nil {
		warnings = append(warnings, fmt.Sprintf("a server with older UEFI firmware may not boot, as %v", opened.noPXE))
	}
	return warnings, nil
}
