package spec

import (
	"path"
	"time"
)

// What guests have in common: a size, files that are copied in, and cloud-init.

// The files, among a guest's, that go to cloud-init. All others have absolute paths in the guest.
const (
	UserDataPath      = "cloud-init/user-data"
	NetworkConfigPath = "cloud-init/network-config"
)

const defaultGuestGracePeriod = time.Minute

// ownGracePeriod is nil for the default.
func ownGracePeriod(written *duration) *time.Duration {
	if period := (*time.Duration)(written); period != nil && *period != defaultGuestGracePeriod {
		return period
	}
	return nil
}

func guestGracePeriod(own *time.Duration) time.Duration {
	if own == nil {
		return defaultGuestGracePeriod
	}
	return *own
}

// guestSize gives 0 for what was not written.
func (w *draft) guestSize(cpus at[int], memory at[byteSize]) (int, int64) {
	const mostCPUs, leastMemory = 4096, 16 << 20
	if cpus.Valid && (cpus.Value < 1 || cpus.Value > mostCPUs) {
		w.fail(cpus.Pos, "cpus cannot be %d; write a number from 1 to %d", cpus.Value, mostCPUs)
	}
	if memory.Valid && memory.Value < leastMemory {
		w.fail(memory.Pos, "memory is only %d bytes; write a size with its unit, such as 2GiB", memory.Value)
	}
	return cpus.Value, int64(memory.Value)
}

// guestFiles checks the files, and adds the documents for cloud-init to them.
func (w *draft) guestFiles(written map[string]at[fileEntry], documents map[string]documentEntry) {
	for i := range w.Files {
		file := &w.Files[i]
		switch {
		case !path.IsAbs(file.Path):
			w.fail(file.Pos, "destination %q is not an absolute path in the guest; start it with /", file.Path)
		case isWithin(file.Path, path.Dir("/"+UserDataPath)):
			w.fail(file.Pos, "%q is where refit keeps the data for cloud-init; write user_data, or choose another destination", file.Path)
		case written[file.Path].Value.Delivery == "mount":
			w.fail(file.Pos, "%s gets copies of its files; remove delivery", w)
		}
		file.Copy = true
	}
	for destination, document := range documents {
		if file := document.Value; document.Valid && (file.Enabled == nil || *file.Enabled) {
			if file.Merge != nil {
				w.fail(document.Pos, "a merge would drop comments, which cloud-init reads; write a template, with includes")
			}
			w.checkOwner(file.Owner)
			rule := file.rule(&w.report, destination, document.Pos)
			rule.Copy = true
			w.Files = append(w.Files, rule)
		}
	}
}

// documentEntry is written like an entry of files, or as the text itself.
type documentEntry at[fileEntry]

func (e *documentEntry) decodeFrom(d *decoder, layers []node) {
	top := layers[len(layers)-1]
	if !top.isScalar() || top.isNull() {
		d.decode((*at[fileEntry])(e), "this entry", layers...)
		return
	}
	d.decode(&e.Value.Content, "content", top)
	e.Pos, e.Valid = top.pos(), e.Value.Content.Valid
}
