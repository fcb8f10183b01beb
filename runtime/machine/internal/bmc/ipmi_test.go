package bmc

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"

	"refit/internal/lab"
	"refit/spec"
)

const simulatedGUID = "00112233445566778899aabbccddee01"

// simulator is OpenIPMI's ipmi_sim, with a chassis that only keeps files.
type simulator struct {
	folder, address string
	process         *exec.Cmd
	// serial accepts the simulator's connection to the server's serial port.
	serial net.Listener
}

const chassisScript = `#!/bin/sh
cd "${0%/*}"
case $* in
'get power') [ -e on ] && echo power:1 || echo power:0 ;;
'set power 1') [ ! -e on ] && : >on && echo on >>events ;;
'set power 0') [ -e on ] && [ ! -e stuck ] && rm on && echo off >>events ;;
'set shutdown 1') echo button >>events ;;
'set boot pxe') echo network >>events ;;
'set boot default') echo disk >>events ;;
esac
`

func listenUDP(t *testing.T) net.PacketConn {
	t.Helper()
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func startIPMI(t *testing.T) *simulator {
	t.Helper()
	lab.Docker(t)
	serial, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = serial.Close() })
	free := listenUDP(t)
	s := &simulator{folder: t.TempDir(), address: free.LocalAddr().String(), serial: serial}
	commands := "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n"
	for name, text := range map[string]string{"chassis": chassisScript, "commands": commands, "conf": fmt.Sprintf(`name "test"
set_working_mc 0x20
startlan 1
  addr %s
  priv_limit admin
  allowed_auths_admin md5
  allowed_auths_operator md5
  guid %s
endlan
chassis_control "./chassis"
sol "tcp:%s" 115200
user 2 true "admin" %[4]q admin 10 md5
user 3 true "operator" %[4]q operator 10 md5
`, strings.Replace(s.address, ":", " ", 1), simulatedGUID, serial.Addr(), password)} {
		// By another process, as no file can be run while a fork of this one has it open for writing.
		lab.Run(t, "sh", "-c", `printf %s "$1" >"$0" && chmod +x "$0"`, filepath.Join(s.folder, name), text)
	}
	s.process = exec.Command("ipmi_sim", "-n", "-c", "conf", "-f", "commands", "-s", s.folder)
	s.process.Dir = s.folder
	must(t, free.Close())
	must(t, s.process.Start())
	t.Cleanup(s.unplug)
	lab.Eventually(t, "the simulator to answer", func() bool { return powerError(t, s.config()) == nil })
	return s
}

func (s *simulator) config() spec.BMC {
	return spec.BMC{URL: "ipmi://" + s.address, Username: "admin", Password: password}
}

func (s *simulator) events() string {
	text, _ := os.ReadFile(s.folder + "/events")
	return strings.Join(strings.Fields(string(text)), " ")
}

func (s *simulator) unplug() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
}

// relay stands between one client at a time and the simulator.
type relay struct {
	spec.BMC
	mu   sync.Mutex
	sent [][]byte
}

// relay passes on what change makes of each of the simulator's packets.
func (s *simulator) relay(t *testing.T, change func(packet []byte) [][]byte) *relay {
	t.Helper()
	conn, r := listenUDP(t), &relay{BMC: s.config()}
	r.URL = "ipmi://" + conn.LocalAddr().String()
	simulator, err := net.ResolveUDPAddr("udp", s.address)
	must(t, err)
	go func() {
		var client net.Addr
		for {
			packet := make([]byte, 1024)
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			if packet = packet[:n]; from.String() == s.address {
				for _, changed := range change(packet) {
					_, _ = conn.WriteTo(changed, client)
				}
				continue
			}
			r.mu.Lock()
			client, r.sent = from, append(r.sent, packet)
			r.mu.Unlock()
			_, _ = conn.WriteTo(packet, simulator)
		}
	}()
	return r
}

func unchanged(packet []byte) [][]byte { return [][]byte{packet} }

// payloads returns those of one type that the client has sent.
func (r *relay) payloads(want types.PayloadType) (payloads [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, packet := range r.sent {
		if kind, payload := payloadOf(packet); kind == want && payload != nil {
			payloads = append(payloads, payload)
		}
	}
	return payloads
}

func impatient(t *testing.T, config spec.BMC) *ipmi {
	t.Helper()
	b := open(t, config).(*ipmi)
	b.resendAfter = 20 * time.Millisecond
	return b
}

// sessions returns how many the simulator has beside the one that asks, also of those that were only begun.
func (s *simulator) sessions(t *testing.T) (count int) {
	t.Helper()
	must(t, open(t, s.config()).(*ipmi).use(t.Context(), func(ctx context.Context, asking *session) error {
		info, err := asking.send(ctx, command{types.NetFnAppRequest, 0x3d, "Get Session Info"}, 0)
		must(t, err)
		count = int(info[2]) - 1
		return nil
	}))
	return count
}

func TestIPMITriesSuite17Then3AndRemembers(t *testing.T) {
	r := startIPMI(t).relay(t, unchanged)
	b := open(t, r.BMC)
	must(t, b.PowerOn(t.Context()))
	must(t, b.PowerOff(t.Context()))
	var algorithms []byte
	for _, request := range r.payloads(types.PayloadTypeRmcpOpenSessionRequest) {
		algorithms = append(algorithms, request[12], request[20], request[28])
	}
	if want := []byte{3, 4, 1, 1, 1, 1, 1, 1, 1}; !bytes.Equal(algorithms, want) {
		t.Errorf("it proposed %v, want %v", algorithms, want)
	}
	r.CipherSuite = 17
	wantError(t, powerError(t, r.BMC), ErrLogin, "another cipher suite than [17]")
}

func TestIPMILeavesNoSessionBehind(t *testing.T) {
	s := startIPMI(t)
	wrong := s.relay(t, unchanged)
	wrong.Password = "wrong"
	wantError(t, powerError(t, wrong.BMC), ErrLogin, "password")

	ctx, cancel := context.WithCancel(t.Context())
	err := open(t, s.config()).(*ipmi).use(ctx, func(ctx context.Context, s *session) error {
		cancel()
		_, err := s.power(ctx)
		return err
	})
	wantError(t, err, nil, "canceled")
	lab.Eventually(t, "the sessions to end", func() bool { return s.sessions(t) == 0 })
}

func TestIPMITellsAFullSessionTableFromARefusedLogin(t *testing.T) {
	b := open(t, startIPMI(t).config()).(*ipmi)
	for range 100 {
		s, err := b.login(t.Context(), types.PrivilegeLevelOperator)
		if err != nil {
			wantError(t, err, ErrNoAnswer, "no room for another session")
			return
		}
		defer s.close(t.Context())
	}
	t.Fatal("the table never filled")
}

func TestIPMIReportsARefusedOrder(t *testing.T) {
	s := startIPMI(t)
	operator := s.config()
	operator.Username = "operator"
	b := open(t, operator)
	must(t, b.PowerOn(t.Context()))
	must(t, os.WriteFile(s.folder+"/stuck", nil, 0o600))
	wantError(t, b.PowerOff(t.Context()), nil, "refused Chassis Control")
}

func TestIPMIOutlastsAnswersThatComeTwice(t *testing.T) {
	r := startIPMI(t).relay(t, func(packet []byte) [][]byte { return [][]byte{packet, packet} })
	must(t, powerError(t, r.BMC))
}

func TestIPMIAcceptsNoSessionWithoutAuthentication(t *testing.T) {
	r := startIPMI(t).relay(t, func(packet []byte) [][]byte {
		if kind, payload := payloadOf(packet); kind == types.PayloadTypeRmcpOpenSessionResponse && payload[1] == 0 {
			packet[16+16] = 0
		}
		return unchanged(packet)
	})
	_, err := impatient(t, r.BMC).Power(t.Context())
	if sent := r.payloads(types.PayloadTypeRAKPMessage1); err == nil || len(sent) > 0 {
		t.Errorf("it went on with %x: %v", sent, err)
	}
}

func TestIPMIGivesUpOnASilentBMC(t *testing.T) {
	_, err := impatient(t, spec.BMC{URL: "ipmi://" + listenUDP(t).LocalAddr().String(), Username: "admin"}).Power(t.Context())
	wantError(t, err, ErrNoAnswer, "it stayed silent")
}

// watch opens the console until stop is called.
func watch(t *testing.T, b BMC) (output io.Reader, stop func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	r, w := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		err := b.Console(ctx, w)
		_ = w.CloseWithError(err)
		ended <- err
	}()
	return r, func() error { cancel(); _ = r.Close(); return <-ended }
}

func (s *simulator) hasConsoleOpen(t *testing.T) (active bool) {
	t.Helper()
	must(t, open(t, s.config()).(*ipmi).use(t.Context(), func(ctx context.Context, asking *session) error {
		status, err := asking.send(ctx, command{types.NetFnAppRequest, 0x4a, "Get Payload Activation Status"}, sol)
		must(t, err)
		active = status[1]&1 != 0
		return nil
	}))
	return active
}

func TestIPMIConsoleIsCopiedWholeAndNeverTakenAway(t *testing.T) {
	s := startIPMI(t)
	r := s.relay(t, func(packet []byte) [][]byte { return [][]byte{packet, packet} })
	r.Username = "operator"
	output, stop := watch(t, open(t, r.BMC))
	lab.Eventually(t, "the console to open", func() bool { return s.hasConsoleOpen(t) })
	port, err := s.serial.Accept()
	must(t, err)
	defer port.Close()

	wantError(t, open(t, s.config()).Console(t.Context(), io.Discard), ErrConsoleInUse, "someone else")
	for round := range 20 { // past the last sequence number
		line := strings.Repeat(fmt.Sprintf("line %d\r\n", round), 30)
		_, err = io.WriteString(port, line)
		must(t, err)
		got := make([]byte, len(line))
		if _, err := io.ReadFull(output, got); string(got) != line {
			t.Fatalf("got %q, want %q: %v", got, line, err)
		}
	}
	must(t, stop())
	if s.hasConsoleOpen(t) || s.sessions(t) != 0 {
		t.Error("the console or its session is still open")
	}
}

func TestIPMIConsoleIsLeftToWhoeverTakesItOver(t *testing.T) {
	s := startIPMI(t)
	_, stop := watch(t, open(t, s.config()))
	lab.Eventually(t, "the console to open", func() bool { return s.hasConsoleOpen(t) })
	other, err := open(t, s.config()).(*ipmi).login(t.Context(), types.PrivilegeLevelAdministrator)
	must(t, err)
	defer other.close(t.Context())
	_, err = other.send(t.Context(), deactivatePayload, sol, firstInstance, 0, 0, 0, 0)
	must(t, err)
	_, err = other.send(t.Context(), activatePayload, sol, firstInstance, 0xc0, 0, 0, 0)
	must(t, err)
	if _ = stop(); !s.hasConsoleOpen(t) {
		t.Error("it closed the other's console")
	}
}

func TestIPMIConsoleEndsWhenTheBMCFallsSilent(t *testing.T) {
	var silent atomic.Bool
	r := startIPMI(t).relay(t, func(packet []byte) [][]byte {
		if silent.Load() {
			return nil
		}
		return unchanged(packet)
	})
	s, err := open(t, r.BMC).(*ipmi).login(t.Context(), types.PrivilegeLevelOperator)
	must(t, err)
	defer s.close(t.Context())
	defer silent.Store(false)
	silent.Store(true)
	wantError(t, s.copyConsole(t.Context(), io.Discard, time.Millisecond), ErrNoAnswer, "it stayed silent")
}
