package bmc

import (
	"errors"
	"strings"
	"testing"

	"refit/spec"
)

const (
	password   = "s3cret-word"
	serverUUID = "33221100-5544-7766-8899-aabbccddee01"
)

// hardware is a server that is off, as seen from behind its BMC.
type hardware interface {
	config() spec.BMC
	// events are what was done to it: "on", "off", "button", "network" and "disk".
	events() string
	// unplug makes its BMC unreachable.
	unplug()
}

func open(t *testing.T, config spec.BMC) BMC {
	t.Helper()
	b, err := New(config)
	must(t, err)
	return b
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError takes nil for an error of none of the package's kinds.
func wantError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), password) {
		t.Fatalf("got %v, want %q", err, words)
	}
	for _, other := range []error{ErrNoAnswer, ErrLogin, ErrCertificate, ErrUnsupported, ErrConsoleInUse} {
		if errors.Is(err, other) != errors.Is(kind, other) {
			t.Fatalf("got %v, want the kind %v", err, kind)
		}
	}
	t.Log(err)
}

func powerError(t *testing.T, config spec.BMC) error {
	t.Helper()
	power, err := open(t, config).Power(t.Context())
	if err != nil && power != "" {
		t.Errorf("it gave %q beside an error", power)
	}
	return err
}

func TestBothKindsBehaveAlike(t *testing.T) {
	for name, start := range map[string]func(*testing.T) hardware{
		"ipmi":    func(t *testing.T) hardware { return startIPMI(t) },
		"redfish": func(t *testing.T) hardware { return startRedfish(t) },
	} {
		t.Run(name, func(t *testing.T) {
			server, ctx := start(t), t.Context()
			b := open(t, server.config())
			want := func(power Power, events string) {
				t.Helper()
				if got, err := b.Power(ctx); got != power || server.events() != events {
					t.Fatalf("it is %q after %q, want %q after %q: %v", got, server.events(), power, events, err)
				}
			}
			if found, err := b.Identity(ctx); found.UUID != serverUUID {
				t.Fatalf("got %+v, %v", found, err)
			}
			must(t, errors.Join(b.PowerOff(ctx), b.Shutdown(ctx)))
			want(Off, "")
			must(t, errors.Join(b.SetBoot(ctx, Network, false), b.PowerOn(ctx), b.PowerOn(ctx), b.Shutdown(ctx)))
			want(On, "network on button")
			must(t, errors.Join(b.PowerOff(ctx), b.SetBoot(ctx, Disk, true)))
			want(Off, "network on button off disk")

			wrong := server.config()
			wrong.Password += "x"
			wantError(t, open(t, wrong).PowerOn(ctx), ErrLogin, "check username and password")
			wrong = server.config()
			wrong.Username = "nobody"
			wantError(t, open(t, wrong).PowerOn(ctx), ErrLogin, "check username")
			want(Off, "network on button off disk")

			server.unplug()
			wantError(t, powerError(t, server.config()), ErrNoAnswer, "that port is closed")
			wantError(t, b.PowerOff(ctx), ErrNoAnswer, "that port is closed")
		})
	}
}

func TestNewRefusesWhatCannotWork(t *testing.T) {
	for config, words := range map[spec.BMC]string{
		{URL: "ipmi://admin:" + password + "@127.0.0.1"}:                            "must be ipmi://",
		{URL: "redfish://127.0.0.1", Sealed: "no key"}:                              "no key",
		{URL: "http://127.0.0.1"}:                                                   "must be ipmi://",
		{URL: "redfish://"}:                                                         "must be ipmi://",
		{URL: "ipmi://127.0.0.1"}:                                                   "username",
		{URL: "ipmi://127.0.0.1", Username: "admin", Password: password + password}: "at most 20 bytes",
		{URL: "ipmi://127.0.0.1", Username: "admin", CipherSuite: 1}:                "use 17 or 3",
	} {
		_, err := New(config)
		wantError(t, err, nil, words)
	}
}
