package machine

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	"refit/internal/wait"
	"refit/runtime"
	"refit/runtime/machine/internal/bmc"
	"refit/runtime/machine/internal/installer"
	"refit/runtime/machine/internal/netboot"
	"refit/runtime/machine/internal/proof"
	"refit/spec"
)

// fakeServer is a server with its BMC, its disk and the guest on that.
type fakeServer struct {
	url, uuid, mac, serial string

	on     bool
	since  time.Time
	device bmc.Device
	boots  int
	// running is the seed that the guest has booted with, or nil.
	running []byte

	install string
	seed    []byte
	// erasures counts the images that were begun, and images those that were finished.
	erasures, images int

	// commands are those that the BMC has taken, and questions counts the rest.
	commands  []string
	questions int
	// refusals counts the logins with a wrong password.
	refusals int

	// Its faults.
	noUUID, silent, noNetboot, deadDisk, readOnly, mute, deaf, stuckOn bool
	macs                                                               []string
	// lag is how long its BMC says "off" after power-on, and ignores a power-off.
	lag     time.Duration
	console string
}

// rack is the outside, in memory.
type rack struct {
	mu      sync.Mutex
	servers []*fakeServer
	// These are faults of the host.
	imageErr, checkErr, armErr error
	// earlyReport has an installer ask for its order before any server is switched on.
	earlyReport bool
	// step is told of each act just before and after it, without the lock.
	step func(string)
}

func (r *rack) add() *fakeServer {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := len(r.servers) + 1
	s := &fakeServer{
		url: fmt.Sprint("ipmi://127.0.0.", n), uuid: fmt.Sprintf("33221100-5544-7766-8899-aabbccddee%02x", n),
		mac: fmt.Sprintf("52:54:00:00:00:%02x", n), serial: fmt.Sprint("BOOT", n),
	}
	r.servers = append(r.servers, s)
	return s
}

func (s *fakeServer) entry(name string) spec.Server {
	return spec.Server{Name: name, BMC: spec.BMC{URL: s.url, Username: "admin", Password: "hunter2"}, MAC: s.mac, DiskSerial: s.serial}
}

// switchOn also stands for a reboot.
func (s *fakeServer) switchOn() {
	s.on, s.since, s.running = true, time.Now(), nil
	if s.boots++; s.device != bmc.Network || s.noNetboot {
		s.running = s.seed
	}
}

func (r *rack) locked(act func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	act()
}

func (r *rack) act(name string, act func()) {
	if r.step != nil {
		r.step("before " + name)
		defer r.step("after " + name)
	}
	r.locked(act)
}

func (r *rack) clone() *rack {
	clone := &rack{}
	r.locked(func() {
		for _, s := range r.servers {
			copied := *s
			copied.commands = slices.Clone(s.commands)
			clone.servers = append(clone.servers, &copied)
		}
	})
	return clone
}

func (r *rack) bmc(config spec.BMC) (bmc.BMC, error) { return fakeBMC{r, config}, nil }

type fakeBMC struct {
	*rack
	config spec.BMC
}

// call is a question if command is empty.
func (b fakeBMC) call(ctx context.Context, command string, act func(*fakeServer)) error {
	var s *fakeServer
	b.locked(func() {
		if i := slices.IndexFunc(b.servers, func(s *fakeServer) bool { return s.url == b.config.URL && !s.silent }); i >= 0 {
			s = b.servers[i]
		}
	})
	switch {
	case s == nil:
		wait.Sleep(ctx, time.Minute)
		return bmc.ErrNoAnswer
	case !wait.Sleep(ctx, time.Microsecond):
		return ctx.Err()
	case b.config.Password != "hunter2" && b.config.Password != "rotated":
		b.locked(func() { s.refusals++ })
		return bmc.ErrLogin
	case command == "":
		b.locked(func() { s.questions++; act(s) })
	default:
		b.act(command, func() { s.commands = append(s.commands, command); act(s) })
	}
	return nil
}

func (s *fakeServer) lags() bool { return time.Since(s.since) < s.lag }

func (b fakeBMC) Power(ctx context.Context) (power bmc.Power, err error) {
	err = b.call(ctx, "", func(s *fakeServer) {
		if power = bmc.Off; s.on && !s.lags() {
			power = bmc.On
		}
	})
	return power, err
}

func (b fakeBMC) Identity(ctx context.Context) (identity bmc.Identity, err error) {
	err = b.call(ctx, "", func(s *fakeServer) {
		if identity.MACs = s.macs; !s.noUUID {
			identity.UUID = s.uuid
		}
	})
	return identity, err
}

func (b fakeBMC) PowerOn(ctx context.Context) error {
	return b.call(ctx, "on", func(s *fakeServer) {
		if !s.on {
			s.switchOn()
		}
	})
}

func (b fakeBMC) PowerOff(ctx context.Context) error {
	return b.call(ctx, "off", func(s *fakeServer) { s.on = s.on && (s.stuckOn || s.lags()) })
}

func (b fakeBMC) Shutdown(ctx context.Context) error {
	return b.call(ctx, "shutdown", func(s *fakeServer) { s.on = s.on && (s.stuckOn || s.deaf || s.running == nil) })
}

func (b fakeBMC) SetBoot(ctx context.Context, device bmc.Device, _ bool) error {
	return b.call(ctx, string(device), func(s *fakeServer) { s.device = device })
}

func (b fakeBMC) Console(ctx context.Context, w io.Writer) error {
	var text string
	if err := b.call(ctx, "", func(s *fakeServer) { text = s.console }); err != nil || text == "" {
		return bmc.ErrUnsupported
	}
	_, err := io.WriteString(w, text)
	<-ctx.Done()
	return err
}

func (r *rack) prepare(_ context.Context, base spec.Base, _ string, _ func(string)) (verifiedImage, error) {
	return verifiedImage{source: base.SHA256, close: func() error { return nil }}, r.imageErr
}

func (r *rack) check(spec.Netboot) ([]string, error) { return nil, r.checkErr }

func (r *rack) reserve(context.Context, spec.Netboot, func(string)) (func(), error) {
	return func() {}, nil
}

func (r *rack) boot(ctx context.Context, config spec.Netboot, order installer.Order, hooks bootHooks) (installer.Result, error) {
	result := installer.Result{Untouched: true}
	if r.armErr != nil {
		return result, r.armErr
	}
	if r.earlyReport {
		return result, hooks.BeforeWrite()
	}
	if err := hooks.powerOn(); err != nil {
		return result, err
	}
	var s *fakeServer
	r.locked(func() {
		if i := slices.IndexFunc(r.servers, func(s *fakeServer) bool {
			return s.mac == order.MAC && s.on && s.device == bmc.Network && !s.noNetboot
		}); i >= 0 {
			s = r.servers[i]
		}
	})
	if s == nil && !hooks.diskBooted(ctx) {
		wait.Sleep(ctx, config.Timeout)
	}
	switch {
	case ctx.Err() != nil:
		return result, ctx.Err()
	case s == nil:
		return result, netboot.ErrNoBoot
	case order.UUID != "" && order.UUID != s.uuid:
		return result, installer.ErrWrongMachine
	case order.Action == installer.List:
		result.Inventory = runtime.Inventory{UUID: s.uuid, MACs: []string{s.mac}, Disks: []runtime.Disk{{Serial: s.serial}}}
		return result, nil
	case order.Serial != s.serial:
		return result, installer.ErrNoSuchDisk
	}
	if err := hooks.BeforeWrite(); err != nil {
		return result, err
	}
	if s.readOnly {
		return result, installer.ErrUnusableDisk
	} else if order.Action == installer.WriteSeed && order.Install != s.install {
		return result, installer.ErrNotThisInstall
	}
	return installer.Result{}, r.write(ctx, s, order, hooks.Report)
}

func (r *rack) write(ctx context.Context, s *fakeServer, order installer.Order, report func(string)) error {
	report("writing to " + s.serial)
	whole := order.Install == s.install
	r.act("the first write", func() {
		if s.seed = nil; !whole {
			s.install = ""
			s.erasures++
		}
	})
	if ctx.Err() != nil {
		return ctx.Err()
	} else if s.deadDisk {
		return installer.ErrWriteFailed
	}
	r.act("the last write", func() {
		if s.install, s.seed = order.Install, order.Seed; !whole {
			s.images++
		}
	})
	return nil
}

// ask is answered by a guest whose seed has that address and key, and its server's own MAC.
func (r *rack) ask(_ context.Context, address netip.AddrPort, key, claim string) (proof.Boot, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.servers {
		if !s.on || s.mute || !s.has(address.Addr().String()+"/") || !s.has(s.mac) {
			continue
		}
		if !s.has(key) || !s.has(claim) {
			return proof.Boot{}, proof.ErrWrong
		}
		return proof.Boot{ID: fmt.Sprint(s.mac, s.boots), Uptime: time.Since(s.since)}, nil
	}
	return proof.Boot{}, proof.ErrNoAnswer
}

func (s *fakeServer) has(text string) bool { return bytes.Contains(s.running, []byte(text)) }
