package bmc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"

	"refit/spec"
)

const serviceRoot = "/redfish/v1/"

// redfish is a BMC that speaks Redfish, as DMTF's DSP0266 and its ComputerSystem schema describe it.
type redfish struct {
	config spec.BMC
	host   string
	// systemPath is nil until the system has been found.
	systemPath atomic.Pointer[string]
}

func newRedfish(config spec.BMC, address *url.URL) *redfish {
	b := &redfish{config: config, host: address.Host}
	if path := address.EscapedPath(); !strings.HasPrefix(serviceRoot+"Systems/", strings.TrimSuffix(path, "/")+"/") {
		b.systemPath.Store(&path)
	}
	return b
}

type link struct {
	Path string `json:"@odata.id"`
}

type collection struct {
	Members []link
	Next    string `json:"Members@odata.nextLink"`
}

type boot struct {
	Enabled string `json:"BootSourceOverrideEnabled"`
	Target  string `json:"BootSourceOverrideTarget"`
	Mode    string `json:"BootSourceOverrideMode,omitempty"`
}

type system struct {
	path               string
	ETag               string `json:"@odata.etag"`
	PowerState         string
	UUID               string
	Boot               boot
	EthernetInterfaces link
	Settings           struct{ SettingsObject link } `json:"@Redfish.Settings"`
	Actions            struct {
		Reset struct {
			Target  string   `json:"target"`
			Allowed []string `json:"ResetType@Redfish.AllowableValues"`
			Info    string   `json:"@Redfish.ActionInfo"`
		} `json:"#ComputerSystem.Reset"`
	}
}

// use runs work with the system as it is now.
func (b *redfish) use(ctx context.Context, work func(context.Context, *service, system) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s := newService(b.config, b.host)
	defer s.client.CloseIdleConnections()
	if b.systemPath.Load() == nil {
		path, err := s.findSystem(ctx)
		if err != nil {
			return err
		}
		b.systemPath.Store(&path)
	}
	sys, err := s.system(ctx, *b.systemPath.Load())
	if err != nil {
		return err
	}
	return work(ctx, s, sys)
}

func (s *service) findSystem(ctx context.Context) (string, error) {
	var root struct{ Systems link }
	var systems collection
	if _, err := s.get(ctx, serviceRoot, &root); err != nil {
		return "", err
	}
	if root.Systems.Path != "" {
		if _, err := s.get(ctx, root.Systems.Path, &systems); err != nil {
			return "", err
		}
	}
	switch members := systems.Members; {
	case len(members) == 0:
		return "", fmt.Errorf("the BMC at %s lists no system; check its url, and what the user may see", s.host)
	case len(members) > 1 || systems.Next != "":
		var paths []string
		for _, member := range members {
			paths = append(paths, member.Path)
		}
		return "", fmt.Errorf("the BMC at %s has several systems; add this server's path to its url: %s", s.host, s.quote(strings.Join(paths, ", ")))
	}
	return systems.Members[0].Path, nil
}

func (s *service) system(ctx context.Context, path string) (system, error) {
	sys := system{path: path}
	etag, err := s.get(ctx, path, &sys)
	sys.ETag = cmp.Or(etag, sys.ETag)
	return sys, err
}

func (b *redfish) Power(ctx context.Context) (power Power, err error) {
	err = b.use(ctx, func(_ context.Context, s *service, sys system) error {
		switch sys.PowerState {
		case "":
			return fmt.Errorf("the BMC at %s reports no power state for %s; check its url", s.host, s.quote(sys.path))
		case "Off":
			power = Off
		default:
			power = On
		}
		return nil
	})
	return power, err
}

func (b *redfish) Identity(ctx context.Context) (found Identity, err error) {
	err = b.use(ctx, func(ctx context.Context, s *service, sys system) error {
		if id, err := uuid.Parse(sys.UUID); err == nil {
			found.UUID = uuidText(id)
		}
		found.MACs = s.macs(ctx, sys.EthernetInterfaces.Path)
		return nil
	})
	return found, err
}

// macs returns those that the BMC gives in a few seconds. Each port costs a request, and many list none while off.
func (s *service) macs(ctx context.Context, path string) (macs []string) {
	const mostPorts = 16
	ctx, cancel := context.WithTimeout(ctx, callTimeout/10)
	defer cancel()
	var ports collection
	if path != "" {
		_, _ = s.get(ctx, path, &ports)
	}
	for _, member := range ports.Members[:min(len(ports.Members), mostPorts)] {
		var port struct{ MACAddress, PermanentMACAddress string }
		_, _ = s.get(ctx, member.Path, &port)
		for _, text := range []string{port.MACAddress, port.PermanentMACAddress} {
			if mac, err := net.ParseMAC(text); err == nil && mac.String() != "00:00:00:00:00:00" && !slices.Contains(macs, mac.String()) {
				macs = append(macs, mac.String())
			}
		}
	}
	return macs
}

func (b *redfish) PowerOn(ctx context.Context) error {
	return b.use(ctx, func(ctx context.Context, s *service, sys system) error {
		return s.reset(ctx, sys, []string{"On", "ForceOn"}, "On", "PoweringOn")
	})
}

func (b *redfish) PowerOff(ctx context.Context) error {
	return b.use(ctx, func(ctx context.Context, s *service, sys system) error {
		return s.reset(ctx, sys, []string{"ForceOff"}, "Off")
	})
}

func (b *redfish) Shutdown(ctx context.Context) error {
	return b.use(ctx, func(ctx context.Context, s *service, sys system) error {
		if sys.PowerState == "Off" || sys.PowerState == "PoweringOff" { // the button would switch it on
			return nil
		}
		return s.reset(ctx, sys, []string{"GracefulShutdown", "PushPowerButton"}, "Off", "PoweringOff")
	})
}

// reset orders the first of kinds that the system allows. wanted are the power states in which it needs no order.
func (s *service) reset(ctx context.Context, sys system, kinds []string, wanted ...string) error {
	action := sys.Actions.Reset
	if action.Target == "" {
		return fmt.Errorf("%w: %s at %s has no action to switch its power", ErrUnsupported, s.quote(sys.path), s.host)
	}
	if len(action.Allowed) == 0 && action.Info != "" {
		action.Allowed = s.resetKinds(ctx, action.Info)
	}
	// Some list only what suits the present state, and some less than they take. So the BMC has the last word.
	kind := kinds[max(0, slices.IndexFunc(kinds, func(kind string) bool { return slices.Contains(action.Allowed, kind) }))]
	err := s.send(ctx, http.MethodPost, action.Target, "", struct{ ResetType string }{kind})
	return unlessAlready(err, func() bool {
		now, err := s.system(ctx, sys.path)
		return err == nil && slices.Contains(wanted, now.PowerState)
	})
}

func (s *service) resetKinds(ctx context.Context, path string) []string {
	var info struct {
		Parameters []struct {
			Name            string
			AllowableValues []string
		}
	}
	_, _ = s.get(ctx, path, &info) // without it, the usual kind is tried
	for _, parameter := range info.Parameters {
		if parameter.Name == "ResetType" {
			return parameter.AllowableValues
		}
	}
	return nil
}

func (b *redfish) SetBoot(ctx context.Context, device Device, legacy bool) error {
	return b.use(ctx, func(ctx context.Context, s *service, sys system) error {
		change := boot{Enabled: "Once", Target: "Hdd", Mode: "UEFI"}
		if device == Network {
			change.Target = "Pxe"
		}
		if legacy {
			change.Mode = "Legacy"
		}
		if sys.Boot.Mode != "" && sys.Boot.Mode != change.Mode {
			return s.overrideBoot(ctx, sys, change)
		}
		// Older services lack the mode, and some refuse any request that names it. Others reset it unless it is named.
		if err := s.overrideBoot(ctx, sys, boot{Enabled: change.Enabled, Target: change.Target}); err != nil {
			return err
		}
		sys, err := s.system(ctx, sys.path)
		if err != nil || sys.Boot.Mode == "" || sys.Boot.Mode == change.Mode {
			return err
		}
		return s.overrideBoot(ctx, sys, change)
	})
}

// overrideBoot turns to the system's pending settings if the system itself refuses, as some take it only there.
func (s *service) overrideBoot(ctx context.Context, sys system, change boot) error {
	refusal := s.patchBoot(ctx, sys, change)
	if refusal == nil || errors.Is(refusal, ErrNoAnswer) || sys.Settings.SettingsObject.Path == "" {
		return refusal
	}
	pending, err := s.system(ctx, sys.Settings.SettingsObject.Path)
	if err == nil {
		err = s.patchBoot(ctx, pending, change)
	}
	if err != nil {
		return fmt.Errorf("%w; then %w", refusal, err)
	}
	return nil
}

// patchBoot does not insist on the ETag, as the change rests on nothing that another writer could spoil. The tag may
// have moved on with the power state, and some services never match their own weak ones.
func (s *service) patchBoot(ctx context.Context, sys system, change boot) (err error) {
	for _, etag := range slices.Compact([]string{sys.ETag, strings.TrimPrefix(sys.ETag, "W/"), "*"}) {
		if err = s.send(ctx, http.MethodPatch, sys.path, etag, struct{ Boot boot }{change}); !errors.Is(err, errPrecondition) {
			break
		}
	}
	return err
}

func (*redfish) Console(context.Context, io.Writer) error {
	return fmt.Errorf("%w: Redfish carries no serial console", ErrUnsupported)
}
