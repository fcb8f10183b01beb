package lxd

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"refit/runtime/internal/cloudinit"
	"refit/spec"
)

// The seed is files on the root disk: in LXD's config, user-data would show in every listing.
const (
	// seedFolder wins over nocloud-net beside it, which an image's templates fill at the first start.
	seedFolder  = "/var/lib/cloud/seed/nocloud"
	pinFile     = "/etc/cloud/cloud.cfg.d/99-refit.cfg"
	pinSettings = "datasource_list: [NoCloud, None]\nssh_deletekeys: false\n"
)

// guest returns what the seed is made from, with the addresses filled into the revision's files. What
// cloud-init would have read from LXD's config stands in for what the spec leaves out.
func (m machine) guest(config map[string]string) cloudinit.Guest {
	g := cloudinit.Guest{Name: notInHostName.Replace(m.rev.Name), Interfaces: m.links, NamedLinks: true, Files: slices.Clone(m.rev.Files)}
	for i, link := range m.links {
		if address, _, known := strings.Cut(link.Address, "/"); known && m.Interfaces[i].Address == spec.AutoAddress {
			for f := range g.Files {
				g.Files[f].Content = bytes.ReplaceAll(g.Files[f].Content, []byte(spec.AddressMark(i)), []byte(address))
			}
		}
	}
	inherit := func(name, otherwise string) { // the first file of a name counts
		if text := cmp.Or(documentIn(config, path.Base(name)), otherwise); text != "" {
			g.Files = append(g.Files, spec.File{Path: name, Content: []byte(text)})
		}
	}
	inherit(spec.UserDataPath, "")
	if len(m.links) == 0 {
		inherit(spec.NetworkConfigPath, "version: 2\nethernets:\n  eth0: {dhcp4: true, optional: true}\n")
	}
	return g
}

func documentIn(config map[string]string, name string) string {
	return cmp.Or(config["cloud-init."+name], config["user."+name])
}

// payload is all that goes on the root disk.
type payload struct {
	// Files are sorted by path.
	Files []spec.File `json:"files"`
	// CloudID is cloud-init's instance-id.
	CloudID string `json:"cloud_id"`
	// Hash is the revision's; earlier releases left it out.
	Hash string `json:"hash,omitempty"`
	// Reloaded lists the paths that any reload has changed.
	Reloaded []string `json:"reloaded,omitempty"`
}

// seedOf returns cloud-init's documents by name, given the config that the profiles and the spec add up to.
func seedOf(g cloudinit.Guest, config map[string]string) map[string][]byte {
	documents := g.Documents()
	documents["vendor-data"] = []byte(documentIn(config, "vendor-data"))
	return documents
}

func (m machine) payload(config map[string]string) payload {
	files := map[string]spec.File{pinFile: {Path: pinFile, Content: []byte(pinSettings), Mode: 0o644}}
	g := m.guest(config)
	for name, content := range seedOf(g, config) {
		name = path.Join(seedFolder, name)
		files[name] = spec.File{Path: name, Content: content, Mode: 0o600}
	}
	for _, file := range g.Files {
		if path.IsAbs(file.Path) {
			files[file.Path] = file
		}
	}
	byPath := func(a, b spec.File) int { return strings.Compare(a.Path, b.Path) }
	return payload{Files: slices.SortedFunc(maps.Values(files), byPath), CloudID: g.InstanceID(), Hash: m.rev.Hash}
}
