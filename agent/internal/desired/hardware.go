package desired

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"refit/internal/secret"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// Hardware passes what each valid load says of the servers on to the drivers, and remembers the BMCs' passwords.
// It is safe for concurrent use, and may be nil.
type Hardware struct {
	Drivers map[spec.Kind]runtime.Driver

	mu        sync.Mutex
	passwords []string
}

func (h *Hardware) use(hardware spec.Hardware) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, server := range hardware.Servers {
		if password := server.BMC.Password; password != "" && !slices.Contains(h.passwords, password) {
			h.passwords = append(h.passwords, password)
		}
	}
	slices.SortFunc(h.passwords, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // as one may contain another
	for _, driver := range h.Drivers {
		if installer, ok := driver.(runtime.Installer); ok {
			installer.UseHardware(hardware)
		}
	}
}

// Mask hides the passwords in a text about a workload of this kind, if its driver has been given them.
func (h *Hardware) Mask(kind spec.Kind, text string) string {
	if h == nil {
		return text
	} else if _, given := h.Drivers[kind].(runtime.Installer); !given {
		return text
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, password := range h.passwords {
		text = strings.ReplaceAll(text, password, "********")
	}
	return text
}

// MaskError is Mask for an error, which may be nil.
func (h *Hardware) MaskError(kind spec.Kind, err error) error {
	if err == nil || h.Mask(kind, err.Error()) == err.Error() {
		return err
	}
	return &secret.MaskedError{Text: h.Mask(kind, err.Error()), Cause: err}
}

// serversDigest differs whenever a machine's image does, or which disk of which server it may be written to. It is "" for other kinds.
func serversDigest(w *renderers.Workload, hardware spec.Hardware) string {
	machine, ok := w.Definition.(*spec.Machine)
	if !ok {
		return ""
	}
	values := []any{machine.Image, w.Rules.Servers}
	for _, server := range hardware.Servers {
		if slices.Contains(w.Rules.Servers, server.Name) {
			values = append(values, server.Name, server.BMC.URL, server.MAC, server.UUID, server.DiskSerial)
		}
	}
	return digest(values...)
}
