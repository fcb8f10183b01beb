package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"refit/runtime"
	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/installer"
	"refit/runtime/machine/internal/smbios"
	"refit/spec"
)

// server is a physical one, as the directory describes it or, once it has left that, as it was stored.
type server struct {
	spec.Server
	listed bool
	// rec has no folder if nothing is stored.
	rec *record
}

// servers are all that the directory or the host's records know.
type servers []*server

// servers pairs the directory's servers with their records. The hardware decides, and never the name.
func (d *driver) servers() (servers, error) {
	listed := d.hardware.Load().Servers
	records, err := readRecords(d.recordsDir)
	switch denied := errors.Is(err, fs.ErrPermission); {
	case denied && len(listed) == 0: // such a user cannot have installed anything
		return nil, nil
	case denied:
		return nil, fmt.Errorf("%w: no permission to read the records of servers in %s; run as root", runtime.ErrUnavailable, d.recordsDir)
	case err != nil:
		return nil, err
	}
	var all servers
	for _, entry := range listed {
		all = append(all, &server{entry, true, &record{}})
	}
	for _, matches := range []func(spec.Server, *record) bool{
		func(s spec.Server, r *record) bool { return r.Verified && smbios.Same(s.UUID, r.Server.UUID) },
		func(s spec.Server, r *record) bool { return r.Verified && s.MAC == r.Server.MAC },
		// An unverified boot may have switched on another server, which only the stored BMC can switch off.
		func(s spec.Server, r *record) bool {
			return s.MAC == r.Server.MAC && (r.Boot == nil || s.BMC.URL == r.Server.BMC.URL)
		},
	} {
		records = slices.DeleteFunc(records, func(r *record) bool {
			s := all.find(func(s *server) bool { return s.rec.dir == "" && matches(s.Server, r) })
			if s != nil {
				s.rec = r
			}
			return s != nil
		})
	}
	for _, r := range records {
		all = append(all, &server{r.Server, false, r})
	}
	return all, nil
}

func (all servers) find(wanted func(*server) bool) *server {
	if i := slices.IndexFunc(all, wanted); i >= 0 {
		return all[i]
	}
	return nil
}

func (all servers) named(name string) *server {
	return all.find(func(s *server) bool { return s.listed && s.Name == name })
}

// having returns the server of an instance, or nil.
func (all servers) having(site, id string) *server {
	return all.find(func(s *server) bool {
		return s.rec.holder().Site == site && (s.rec.instance(id) != nil || s.rec.installing(id))
	})
}

// home returns the server with the machine's latest whole install, or nil.
func (all servers) home(o owner) *server {
	var home *server
	for _, s := range all {
		if in := s.rec.Install; s.rec.stores(o) && in.State == written && !in.Moved && (home == nil || in.Number > home.rec.Install.Number) {
			home = s
		}
	}
	return home
}

// storedUUID is the one that the record binds the server to, or "".
func (s *server) storedUUID() string {
	if s.rec.Verified || s.rec.Boot != nil {
		return s.rec.Server.UUID
	}
	return ""
}

// contact is a BMC that has said which server it is in.
type contact struct {
	bmc.BMC
	identity bmc.Identity
}

// loginPause is how long a refused login is not tried again, as BMCs lock a user out after a few failures.
const loginPause = 5 * time.Minute

type refusal struct {
	at  time.Time
	err error
}

// contact asks a server's BMC who it is, and fails if anything says that it is in another server.
func (d *driver) contact(ctx context.Context, s *server, all servers) (contact, error) {
	if last, ok := d.refusals.Load(s.BMC); ok && time.Since(last.(refusal).at) < loginPause {
		return contact{}, last.(refusal).err
	}
	controller, err := d.outside.bmc(s.BMC)
	if err != nil {
		return contact{}, err
	}
	identity, err := controller.Identity(ctx)
	if errors.Is(err, bmc.ErrLogin) {
		d.refusals.Store(s.BMC, refusal{time.Now(), err})
	}
	if err != nil {
		return contact{}, err
	}
	return contact{controller, identity}, s.checkIdentity(identity, all)
}

func (s *server) checkIdentity(found bmc.Identity, all servers) error {
	wrong := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s", installer.ErrWrongMachine, fmt.Sprintf(format, args...))
	}
	for _, other := range all {
		if other == s || !other.listed && !other.rec.Verified {
			continue
		}
		fix := "check `bmc.url` of both"
		if !other.listed {
			fix = fmt.Sprintf("check `bmc.url`; if only its `mac` has changed, write `uuid: %s`, and if %s is gone, run `refit servers forget %[2]s`", other.UUID, other.Name)
		}
		switch {
		case smbios.Same(found.UUID, other.UUID), other.rec.Verified && smbios.Same(found.UUID, other.rec.Server.UUID):
			return wrong("the BMC at %s reports the UUID of server %s; %s", s.BMC.URL, other.Name, fix)
		case slices.Contains(found.MACs, other.MAC) && !slices.Contains(found.MACs, s.MAC): // many list only some ports
			return wrong("the BMC at %s reports the MAC of server %s; %s", s.BMC.URL, other.Name, fix)
		case found.UUID == "" && (s.BMC.URL == other.BMC.URL || other.rec.Verified && s.BMC.URL == other.rec.Server.BMC.URL):
			return wrong("%s is known as the BMC of server %s; %s", s.BMC.URL, other.Name, fix)
		}
	}
	switch stored, given := s.storedUUID(), cmp.Or(found.UUID, s.UUID); {
	case stored != "" && given != "" && !smbios.Same(given, stored):
		return wrong("the server at %s has the UUID %s, and the one with this MAC had %s; check `bmc.url` and `uuid` or, if the hardware was replaced, run `refit servers forget %s`",
			s.BMC.URL, given, stored, s.Name)
	case s.UUID != "" && !smbios.Same(given, s.UUID):
		return wrong("the BMC at %s reports the UUID %s, and `uuid` is %s; check `bmc.url` and `uuid`", s.BMC.URL, given, s.UUID)
	}
	return nil
}

// recognises reports whether anything ties the BMC to this server. Otherwise its address may be a neighbour's.
func (s *server) recognises(found bmc.Identity) bool {
	usedBefore := s.BMC.URL == s.rec.Server.BMC.URL && (s.rec.Verified || s.rec.Boot != nil)
	return found.UUID != "" || slices.Contains(found.MACs, s.MAC) || usedBefore
}
