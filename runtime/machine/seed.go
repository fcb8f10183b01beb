package machine

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/docker/go-units"

	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/cloudinit"
	"refit/runtime/internal/engineerr"
	"refit/runtime/internal/ownership"
	"refit/runtime/machine/internal/installer"
	"refit/spec"
)

// guest returns what a seed says for a revision on the server with that MAC, but for its proof.
func (d *driver) guest(rev runtime.Revision, mac string) cloudinit.Guest {
	links := rev.Interfaces(d.site)
	links[0].MAC = mac
	return cloudinit.Guest{Name: rev.Name, Interfaces: links, Files: rev.Files, Cloned: true}
}

// derive returns a value that only those who have the install's secret can work out.
func (in *install) derive(purpose string, text []byte) string {
	mac := hmac.New(sha256.New, []byte(in.Secret+" "+purpose))
	mac.Write(text)
	return hex.EncodeToString(mac.Sum(nil))
}

// proofOf returns the key and the claim that an instance answers with. They follow from its seed's contents, so a
// revision that comes back finds its seed on the disk as good as new.
func (in *install) proofOf(inst instance) (key, claim string) {
	return in.derive("key", []byte(inst.Seed)), in.ID + " " + inst.Tag.Hash
}

// newInstance makes an instance of rev on an install, and writes its seed beside the record.
func (h *held) newInstance(in *install, rev runtime.Revision) (instance, error) {
	guest := h.d.guest(rev, h.MAC)
	if err := guest.Check(); err != nil {
		return instance{}, engineerr.Refused("%v", err)
	}
	files := slices.Clone(guest.Files)
	for i, file := range files {
		digest := sha256.Sum256(file.Content)
		files[i].Content = digest[:]
	}
	contents, err := json.Marshal(struct {
		Hash       string
		Interfaces []spec.Interface
		Files      []spec.File
	}{rev.Hash, guest.Interfaces, files})
	if err != nil {
		return instance{}, err
	}
	inst := instance{ID: ownership.NewID(h.d.site.Name, rev.Name), Tag: rev.Tag, Seed: in.derive("seed", contents), Grace: rev.Definition.GracePeriod()}
	if len(guest.Interfaces[0].FixedAddresses()) == 0 {
		return instance{}, errors.New("its first interface has no address yet")
	}
	for _, link := range guest.Interfaces {
		for _, address := range link.FixedAddresses() {
			inst.Addresses = append(inst.Addresses, address.Addr())
		}
	}
	guest.Install = in.ID
	guest.Key, guest.Proof = in.proofOf(inst)

	file := h.rec.seedPath(inst.ID)
	if err := statefile.MkdirAll(h.rec.dir, 0o700); err != nil {
		return instance{}, err
	}
	if err := guest.WriteImage(file); err != nil {
		return instance{}, err
	}
	info, err := os.Stat(file)
	if err == nil && info.Size() > installer.MaxSeedSize {
		err = engineerr.Refused("its files and user_data take %s, and a machine has room for %s; have it fetch the large ones itself",
			units.BytesSize(float64(info.Size())), units.BytesSize(installer.MaxSeedSize))
	}
	return inst, err
}

// Preview returns cloud-init's documents. Which server it gets is not known, so the first MAC is all zeros.
func (d *driver) Preview(rev runtime.Revision) ([]spec.File, error) {
	guest := d.guest(rev, "00:00:00:00:00:00")
	if err := guest.Check(); err != nil {
		return nil, err
	}
	return cloudinit.Preview(guest.Documents()), nil
}

// writeSeed boots the installer to put an instance's seed on the disk.
func (h *held) writeSeed(ctx context.Context, inst *instance) error {
	seed, err := os.ReadFile(h.rec.seedPath(inst.ID))
	if err != nil {
		return err
	}
	in := h.rec.Install
	before := in.Seed
	order := installer.Order{Action: installer.WriteSeed, Serial: in.Disk, Install: in.ID, Seed: seed}
	err = h.bootInstaller(ctx, boot{Owner: in.Owner}, order, func() { in.Seed = "" }, func(result installer.Result, err error) {
		if err == nil {
			in.Seed = inst.Seed
		} else if result.Untouched {
			in.Seed = before
		}
	})
	if errors.Is(err, installer.ErrNotThisInstall) {
		return fmt.Errorf("%w; `refit deploy --install %s --reinstall` erases it and installs anew", err, in.Owner.Machine)
	}
	return err
}
