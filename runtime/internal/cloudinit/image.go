package cloudinit

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"refit/spec"
)

var (
	//go:embed boot.sh
	bootScript []byte
	//go:embed answer.sh
	answerScript []byte
	//go:embed listen.sh
	listenScript []byte
	//go:embed prove.sh
	proveScript []byte
	//go:embed own_disk.sh
	ownDiskScript []byte
)

// contents returns the seed's files by path. The guest's files are numbered, as ISO 9660 limits names and depth.
func (g Guest) contents() map[string][]byte {
	contents := g.Documents()
	var manifest []byte
	paths := []byte("refit-paths-1\n")
	for i, f := range g.Files {
		if !path.IsAbs(f.Path) {
			continue
		}
		owner := cmp.Or(f.Owner, &spec.Owner{})
		traits := fmt.Sprintf("%s %04o %d:%d", quote(f.Path), uint32(f.Mode.Perm()), owner.UID, owner.GID)
		if paths = fmt.Appendln(paths, f.Path); f.Folder {
			manifest = fmt.Appendf(manifest, "folder %s\n", traits)
			continue
		}
		contents[fmt.Sprint("refit/files/", i)] = f.Content
		manifest = fmt.Appendf(manifest, "file %s files/%d %x\n", traits, i, sha256.Sum256(f.Content))
	}
	contents["refit/boot"], contents["refit/answer"] = bootScript, answerScript
	if g.Key != "" {
		contents["refit/listen"], contents["refit/prove"], contents["refit/own-disk"] = listenScript, proveScript, ownDiskScript
	}
	contents["refit/paths"], contents["refit/manifest"] = paths, manifest
	contents["refit/settings"] = fmt.Appendf(nil, "instance=%s cloned=%t proof=%s install=%s key=%s port=%d\n",
		g.InstanceID(), g.Cloned, quote(g.Proof), quote(g.Install), quote(g.Key), ProofPort)
	return contents
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// WriteImage makes the seed as a new file. Only root can read it, on the host and in the guest.
func (g Guest) WriteImage(name string) (err error) {
	// Beside the image, so that what a kill leaves behind is swept up with it.
	tree := name + ".tree"
	defer func() { err = errors.Join(err, os.RemoveAll(tree)) }()
	for entry, content := range g.contents() {
		entry = filepath.Join(tree, entry)
		if err := errors.Join(os.MkdirAll(filepath.Dir(entry), 0o700), os.WriteFile(entry, content, 0o600)); err != nil {
			return err
		}
	}

	out, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer out.Close()
	const blockSize = 2048
	image, err := iso9660.Create(file.New(out, false), 0, 0, blockSize, tree)
	if err != nil {
		return err
	}
	return errors.Join(image.Finalize(iso9660.FinalizeOptions{RockRidge: true, VolumeIdentifier: "cidata"}), out.Sync())
}
