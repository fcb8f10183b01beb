// Package cloudinit makes a guest's NoCloud seed. For a VM or a machine that is a disk, which also carries its
// files and the scripts that put those in place and prove it.
package cloudinit

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/lazy"
	"refit/spec"
)

// vendorData is refit's own cloud-init document. It leaves user-data to the operator alone: of two
// cloud-configs, one's lists would replace the other's.
//
//go:embed vendor-data
var vendorData []byte

// Guest is what a seed is made from.
type Guest struct {
	Name string
	// Interfaces all have a MAC.
	Interfaces []spec.Interface
	// NamedLinks is set where the engine names the guest's links, which then need no match by MAC.
	NamedLinks bool
	Files      []spec.File
	// Cloned is set when its disk began as a copy of an image.
	Cloned bool
	// Proof is the line that it answers with once it has its files.
	Proof string
	// Key is the secret of a guest on a physical server. Such a guest answers on ProofPort, with a digest of Key and Proof.
	Key string
	// Install is the identity of the install on such a server, and the GUID of the seed's partition. Another one gets
	// a new run of cloud-init and, if Cloned, new host keys, whatever its image remembers.
	Install string
}

// ProofPort is the TCP port on which a guest with a Key answers. Only root can take a port this low.
const ProofPort = 339

func (g Guest) document(path string) (content []byte, found bool) {
	i := slices.IndexFunc(g.Files, func(f spec.File) bool { return f.Path == path })
	if i < 0 {
		return nil, false
	}
	// cloud-init would take a byte order mark for an unknown format, and ignore the document.
	return bytes.TrimPrefix(g.Files[i].Content, []byte("\uFEFF")), true
}

func (g Guest) userData() []byte {
	if content, found := g.document(spec.UserDataPath); found {
		return content
	}
	return []byte("#cloud-config\n{}\n")
}

// vendorData has an install mount its own seed, as another disk of the server may hold one with the same label.
func (g Guest) vendorData() []byte {
	if g.Install == "" {
		return vendorData
	}
	return bytes.Replace(vendorData, []byte("LABEL=cidata"), []byte("PARTUUID="+quote(strings.ToLower(g.Install))), 1)
}

// InstanceID returns cloud-init's instance-id. It changes exactly when cloud-init has to apply user-data and
// network config again.
func (g Guest) InstanceID() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s%s %x %x", g.Install, g.Name, g.userData(), g.networkIdentity()))
	return fmt.Sprintf("refit-%x", sum[:10])
}

// Documents are the four files that cloud-init reads, by name.
func (g Guest) Documents() map[string][]byte {
	return map[string][]byte{
		"meta-data":      fmt.Appendf(nil, "instance-id: %s\nlocal-hostname: %q\n", g.InstanceID(), g.Name),
		"user-data":      g.userData(),
		"vendor-data":    g.vendorData(),
		"network-config": g.networkConfig(),
	}
}

// Preview returns documents as the files that `render` writes for review.
func Preview(documents map[string][]byte) (files []spec.File) {
	for _, name := range slices.Sorted(maps.Keys(documents)) {
		files = append(files, spec.File{Path: path.Join(path.Dir(spec.UserDataPath), name), Content: documents[name], Mode: 0o644})
	}
	return files
}

var (
	cloudConfigs = lazy.MustCompile(`(?i)^\s*#cloud-config\s`)
	otherFormats = lazy.MustCompile(`(?i)^(\s*(#!|#include|#cloud-|#part-handler|## template:|content-type:|mime-version:)|\x1f)`)
	lineNumbers  = lazy.MustCompile(`line \d+`)
)

// Check finds what cloud-init would pass over with no more than a line in the guest's log.
func (g Guest) Check() error {
	var userErr error
	switch text := g.userData(); {
	case cloudConfigs.Match(text):
		userErr = checkYAML("user_data", text)
	case !otherFormats.Match(text):
		userErr = errors.New("cloud-init would ignore user_data; start it with the line #cloud-config, or name its file as {template: PATH}")
	}
	return cmp.Or(userErr, checkYAML("network_config", g.networkConfig()))
}

// checkYAML fails unless text is a YAML map. It leaves out the parser's own words, which may quote a secret.
func checkYAML(key string, text []byte) error {
	var keys map[string]yaml.Node
	if err := yaml.Unmarshal(text, &keys); err != nil {
		where := cmp.Or(lineNumbers.FindString(err.Error()), "its top")
		return fmt.Errorf("%s is no valid YAML map once rendered, at %s; see it with `refit render --out DIR`", key, where)
	}
	return nil
}
