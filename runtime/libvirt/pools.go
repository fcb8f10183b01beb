package libvirt

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/google/uuid"
	"libvirt.org/go/libvirtxml"

	"refit/internal/wait"
	"refit/spec"
)

// pool is a storage pool that keeps its volumes as files in a folder.
type pool struct {
	virt.StoragePool
	folder string
	active bool
}

func (p pool) path(name string) string { return filepath.Join(p.folder, name) }

// pools returns the active ones.
func (e *engine) pools() ([]pool, error) { return e.poolsWith(virt.ConnectListStoragePoolsActive) }

func (e *engine) poolsWith(flags virt.ConnectListAllStoragePoolsFlags) ([]pool, error) {
	const onFileSystems = virt.ConnectListStoragePoolsDir | virt.ConnectListStoragePoolsFs | virt.ConnectListStoragePoolsNetfs
	listed, _, err := e.ConnectListAllStoragePools(1, flags|onFileSystems)
	if err != nil {
		return nil, err
	}
	pools := make([]pool, 0, len(listed))
	for _, p := range listed {
		var described libvirtxml.StoragePool
		var active int32
		text, err := e.StoragePoolGetXMLDesc(p, 0)
		if err == nil {
			err = described.Unmarshal(text)
		}
		if err == nil {
			active, err = e.StoragePoolIsActive(p)
		}
		if hasCode(err, virt.ErrNoStoragePool) { // another program has just removed it
			continue
		} else if err != nil {
			return nil, err
		}
		pools = append(pools, pool{p, described.Target.Path, active == 1})
	}
	return pools, nil
}

var errNoPool = errors.New("libvirt has no active pool of type dir, fs or netfs by that name; see `virsh pool-list --all`")

func (e *engine) pool(name string) (pool, error) {
	pools, err := e.pools()
	if i := slices.IndexFunc(pools, func(p pool) bool { return p.Name == name }); i >= 0 {
		return pools[i], nil
	} else if err != nil {
		return pool{}, err
	}
	return pool{}, fmt.Errorf("pool %q: %w", name, errNoPool)
}

// ensurePool returns the named pool. It makes the default one on a host that has none, as virt-install does.
func (e *engine) ensurePool(ctx context.Context, name string) (pool, error) {
	if p, err := e.pool(name); name != spec.DefaultPool || !errors.Is(err, errNoPool) {
		return p, err
	}
	// With a fixed UUID, two refits define the same pool, and neither redefines someone else's.
	text, err := (&libvirtxml.StoragePool{
		Type: "dir", Name: name, UUID: uuid.NewSHA1(uuid.NameSpaceURL, []byte("refit:pool")).String(),
		Target: &libvirtxml.StoragePoolTarget{Path: "/var/lib/libvirt/images"},
	}).Marshal()
	if err != nil {
		return pool{}, err
	}
	err = retry(ctx, func() error {
		if _, err := e.pool(name); err == nil {
			return nil
		}
		defined, err := e.StoragePoolDefineXML(text, 0)
		if err != nil {
			return err
		}
		return errors.Join(e.StoragePoolSetAutostart(defined, 1), e.StoragePoolCreate(defined, virt.StoragePoolCreateWithBuild))
	})
	if err != nil {
		return pool{}, fmt.Errorf("the pool \"default\" is not active, and refit cannot make it (%w); start it, or name another with `pool`", err)
	}
	return e.pool(name)
}

// retry repeats try for a few seconds: a pool refuses some calls while it serves another client.
func retry(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for {
		if err := try(); err == nil || !wait.Sleep(ctx, 4*pollEvery) {
			return err
		}
	}
}

// refresh tells libvirt of files that came or went behind its back.
func (e *engine) refresh(ctx context.Context, p virt.StoragePool) error {
	return retry(ctx, func() error { return e.StoragePoolRefresh(p, 0) })
}

// volume is a file in a pool, as libvirt reads it.
type volume struct {
	virt.StorageVol
	path, format string
	size         int64
	// backing is the path of the image under it, if any.
	backing string
}

func (e *engine) volume(ctx context.Context, p pool, name string) (volume, error) {
	vol, err := e.StorageVolLookupByName(p.StoragePool, name)
	if hasCode(err, virt.ErrNoStorageVol) {
		if err = e.refresh(ctx, p.StoragePool); err == nil {
			vol, err = e.StorageVolLookupByName(p.StoragePool, name)
		}
	}
	if err != nil {
		return volume{}, err
	}
	var described libvirtxml.StorageVolume
	text, err := e.StorageVolGetXMLDesc(vol, 0)
	if err == nil {
		err = described.Unmarshal(text)
	}
	if err != nil {
		return volume{}, err
	}
	v := volume{StorageVol: vol, path: p.path(name), format: described.Target.Format.Type, size: int64(described.Capacity.Value)}
	if described.BackingStore != nil {
		v.backing = described.BackingStore.Path
	}
	return v, nil
}
