package bmc

import (
	"encoding/binary"
	"net"
	"sync"

	"github.com/bougou/go-ipmi/pkg/types"
)

// handshake is how far a login has come.
type handshake struct {
	// sent is the type of the last packet to the BMC. If that was a step of RMCP+, answered and status tell the outcome.
	sent     types.PayloadType
	answered bool
	status   types.RmcpStatusCode
	// id is the BMC's for the session, or 0.
	id uint32
}

// socket is what the library talks through. It follows the login, whose failures the library gives only as text.
type socket struct {
	net.Conn
	mu   sync.Mutex
	seen handshake
	// lent keeps the library from the socket while the console reads it.
	lent bool
}

// Dial hands the socket to the library.
func (s *socket) Dial(_, _ string) (net.Conn, error) { return s, nil }

func (s *socket) handshake() handshake {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

func (s *socket) lend(lent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lent = lent
}

// payloadOf returns a packet's payload, which may be encrypted. Whatever is not RMCP+ counts as an IPMI message.
func payloadOf(packet []byte) (types.PayloadType, []byte) {
	var rmcp types.Rmcp
	if rmcp.Unpack(packet) != nil || rmcp.Session20 == nil {
		return types.PayloadTypeIPMI, nil
	}
	return rmcp.Session20.SessionHeader20.PayloadType, rmcp.Session20.SessionPayload
}

func (s *socket) Write(packet []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lent {
		return 0, net.ErrClosed
	}
	s.seen.sent, _ = payloadOf(packet)
	s.seen.answered = false
	return s.Conn.Write(packet)
}

func (s *socket) Read(packet []byte) (int, error) {
	for {
		n, err := s.Conn.Read(packet)
		if err != nil || s.admit(payloadOf(packet[:n])) {
			return n, err
		}
	}
}

// admit notes the answer to a step of the login. It drops other packets meanwhile: a slow BMC answers a repeated step
// twice, and the library would take the second answer for that to the next step.
func (s *socket) admit(kind types.PayloadType, payload []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen.sent == types.PayloadTypeIPMI {
		return true
	}
	if kind != s.seen.sent+1 || len(payload) < 2 {
		return false
	}
	const status, sessionID, authentication = 1, 8, 16 // offsets in the payload
	if kind == types.PayloadTypeRmcpOpenSessionResponse && payload[status] == 0 && len(payload) > authentication {
		// The library takes whichever algorithm the BMC names, even none.
		if types.AuthAlg(payload[authentication]&0x3f) == types.AuthAlg_None {
			return false
		}
		s.seen.id = binary.LittleEndian.Uint32(payload[sessionID:])
	}
	s.seen.answered, s.seen.status = true, types.RmcpStatusCode(payload[status])
	return true
}
