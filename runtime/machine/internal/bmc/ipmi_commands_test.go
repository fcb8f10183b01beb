package bmc

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	embedded "github.com/bougou/go-ipmi/pkg/bmc"
	halmock "github.com/bougou/go-ipmi/pkg/hal/mock"
	"github.com/bougou/go-ipmi/pkg/handlers"
	"github.com/bougou/go-ipmi/pkg/server"
	"github.com/bougou/go-ipmi/pkg/transport/udp"
	"github.com/bougou/go-ipmi/pkg/types"

	"refit/spec"
)

// startEmbedded runs the library's own BMC, which has what ipmi_sim lacks: cipher suite 17, users' rights, and a view
// of each command's bytes. answer takes the place of one command.
func startEmbedded(t *testing.T, rights embedded.PrivilegeLevel, c command, answer func(data []byte) ([]byte, types.CompletionCode)) spec.BMC {
	t.Helper()
	b := embedded.New(embedded.DeviceInfo{IPMIVersion: 0x20}, [16]byte{1}, halmock.New())
	user, err := b.Users.Add(2, "admin")
	must(t, err)
	user.SetPassword([]byte(password))
	user.Enabled, user.ChannelAccess[1] = true, embedded.UserChannelAccess{MaxPrivilege: rights, Enabled: true}
	commands := handlers.NewRegistry()
	handlers.RegisterAllHandlers(commands)
	commands.RegisterFunc(c.request().Command(), func(_ context.Context, _ *handlers.HandlerContext, data []byte) ([]byte, types.CompletionCode, error) {
		response, code := answer(data)
		return response, code, nil
	})
	conn := listenUDP(t).(*net.UDPConn)
	s := server.NewServer(b, udp.Wrap(conn), server.WithHandlerRegistry(commands), server.WithCipherSuites([]types.CipherSuiteID{17}))
	go func() { _ = s.Serve(t.Context()) }()
	t.Cleanup(func() { _ = s.Close() })
	return spec.BMC{URL: "ipmi://" + conn.LocalAddr().String(), Username: "admin", Password: password}
}

func always(data string, code types.CompletionCode) func([]byte) ([]byte, types.CompletionCode) {
	response, _ := hex.DecodeString(data)
	return func([]byte) ([]byte, types.CompletionCode) { return response, code }
}

func TestIPMISendsTheWholeBootFlags(t *testing.T) {
	var mu sync.Mutex
	var got []string
	b := open(t, startEmbedded(t, embedded.PrivilegeLevelOperator, setBootOptions, func(data []byte) ([]byte, types.CompletionCode) {
		mu.Lock()
		defer mu.Unlock()
		if got = append(got, fmt.Sprintf("%x", data)); data[0] != 5 {
			return nil, 0x80 // no such parameter
		}
		return nil, 0
	}))
	must(t, b.SetBoot(t.Context(), Network, false))
	must(t, b.SetBoot(t.Context(), Disk, true))
	mu.Lock()
	defer mu.Unlock()
	if want := []string{"0308", "040101", "05a004000000", "0308", "040101", "058008000000"}; !slices.Equal(got, want) {
		t.Errorf("it sent %v, want %v", got, want)
	}
}

func TestIPMIKnowsAGUIDThatIsNone(t *testing.T) {
	for guid, code := range map[string]types.CompletionCode{"": 0xc1, strings.Repeat("0", 32): 0, strings.Repeat("f", 32): 0, "00020003000400050006000700080009": 0} {
		b := open(t, startEmbedded(t, embedded.PrivilegeLevelOperator, getSystemGUID, always(guid, code)))
		if found, err := b.Identity(t.Context()); found.UUID != "" || err != nil {
			t.Errorf("%q gave %+v, %v", guid, found, err)
		}
	}
}

func TestIPMITakesNoFailureForAnAnswer(t *testing.T) {
	start := func(c command, data string, code types.CompletionCode) spec.BMC {
		return startEmbedded(t, embedded.PrivilegeLevelOperator, c, always(data, code))
	}
	_, err := open(t, start(getSystemGUID, "", 0xc0)).Identity(t.Context())
	wantError(t, err, nil, "refused Get System GUID with the code 0xc0")
	_, err = open(t, start(getSystemGUID, "0102", 0)).Identity(t.Context())
	wantError(t, err, nil, "a UUID of 2 bytes")
	wantError(t, powerError(t, start(getChassisStatus, "", 0)), nil, "no power state")
	wantError(t, open(t, start(setBootOptions, "", 0xc1)).SetBoot(t.Context(), Network, false), ErrUnsupported, "Set System Boot Options")
	wantError(t, open(t, start(activatePayload, "", 0x81)).Console(t.Context(), io.Discard), ErrUnsupported, "serial over LAN is off")
	wantError(t, powerError(t, startEmbedded(t, embedded.PrivilegeLevelUser, getSystemGUID, nil)), ErrLogin, "lacks the rights")
}
