package bmc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/bougou/go-ipmi/pkg/client"
	"github.com/bougou/go-ipmi/pkg/rmcpplus"
	"github.com/bougou/go-ipmi/pkg/types"
)

var (
	errRights = errors.New("the user lacks the rights; give it those of an operator or administrator, for IPMI over the LAN")
	errSuite  = errors.New("it wants another cipher suite")
)

// session is one login over IPMI. A BMC has room for only a few, so each must be closed.
type session struct {
	address string
	client  *client.Client
	socket  *socket
}

// login tries the two cipher suites that sign with SHA and encrypt with AES. Asking the BMC for its list would cost
// seconds where it does not answer that, and could end in a suite that checks no password.
func (b *ipmi) login(ctx context.Context, level types.PrivilegeLevel) (*session, error) {
	suites := []types.CipherSuiteID{types.CipherSuiteID17, types.CipherSuiteID3}
	if b.config.CipherSuite != 0 {
		suites = []types.CipherSuiteID{types.CipherSuiteID(b.config.CipherSuite)}
	} else if b.suite.Load() == uint32(suites[1]) {
		suites[0], suites[1] = suites[1], suites[0]
	}
	var failure error
	for _, suite := range suites {
		s, err := b.newSession(ctx)
		if err != nil {
			return nil, err
		}
		if err = s.client.WithCipherSuiteID(suite).WithMaxPrivilegeLevel(level).Connect(ctx); err == nil {
			b.suite.Store(uint32(suite))
			return s, nil
		}
		seen := s.socket.handshake()
		s.abandon(ctx, seen)
		if ctx.Err() != nil {
			return nil, noAnswer(b.address, ctx.Err())
		}
		final, err := b.explain(seen, err, suites)
		if failure == nil || !errors.Is(err, errSuite) { // a suite that the BMC has says more than one that it lacks
			failure = err
		}
		if final {
			break
		}
	}
	return nil, failure
}

func (b *ipmi) newSession(ctx context.Context) (*session, error) {
	c, err := client.NewClient("", 0, b.config.Username, b.config.Password)
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "udp", b.address)
	if err != nil {
		return nil, noAnswer(b.address, err)
	}
	s := &session{address: b.address, client: c, socket: &socket{Conn: conn}}
	c.WithUDPProxy(s.socket).WithTimeout(b.resendAfter).WithRetry(2)
	return s, nil
}

// explain words a failed login. It is final unless another cipher suite may do better. A wrong password is never sent
// twice, as BMCs lock an account after a few.
func (b *ipmi) explain(seen handshake, cause error, suites []types.CipherSuiteID) (final bool, err error) {
	refused := func(format string, args ...any) error {
		return fmt.Errorf("%w at %s: %s", ErrLogin, b.address, fmt.Sprintf(format, args...))
	}
	lacksRights := fmt.Errorf("%w at %s: %w", ErrLogin, b.address, errRights)
	_, coded := errors.AsType[*types.ResponseError](cause)
	switch {
	case seen.sent == types.PayloadTypeIPMI && coded && seen.id != 0:
		return true, lacksRights
	case seen.sent == types.PayloadTypeIPMI && coded:
		return true, refused("it does not offer IPMI 2.0 to an operator; turn that on, or use redfish://")
	case seen.sent == types.PayloadTypeIPMI:
		return true, silence(b.address, cause)
	case !seen.answered && seen.sent == types.PayloadTypeRmcpOpenSessionRequest:
		return false, fmt.Errorf("%w at %s: it ignores a login by IPMI 2.0 with the cipher suites %d; check cipher_suite, or use redfish://", ErrNoAnswer, b.address, suites)
	case !seen.answered:
		return false, silence(b.address, cause)
	}
	switch seen.status {
	case types.RmcpStatusCodeNoResToCreateSess, types.RmcpStatusCodeNoResToCreateSessAtRole:
		return true, fmt.Errorf("%w at %s: it has no room for another session; idle ones end within a minute", ErrNoAnswer, b.address)
	case types.RmcpStatusCodeUnauthorizedName, types.RmcpStatusCodeInvalidNameLength:
		return true, refused("it has no such user, or that one may not use IPMI; check username")
	case types.RmcpStatusCodeInvalidRole, types.RmcpStatusCodeUnauthorizedRoleOfPriLevel:
		return false, lacksRights // rights are also set for each suite
	}
	if seen.sent == types.PayloadTypeRmcpOpenSessionRequest {
		return false, fmt.Errorf("%w at %s: %w than %d; turn on 17 or 3 there, and leave out cipher_suite", ErrLogin, b.address, errSuite, suites)
	}
	if seen.status == types.RmcpStatusCodeNoErrors || seen.status == types.RmcpStatusCodeInvalidIntegrityCheckValue {
		return true, refused("check username and password")
	}
	return false, refused("%s; check username, password and cipher_suite", seen.status)
}

// silence is noAnswer without the library's account of its packets.
func silence(address string, cause error) error {
	if failed, ok := errors.AsType[*net.OpError](cause); ok {
		return noAnswer(address, failed)
	} else if errors.Is(cause, context.Canceled) {
		return context.Canceled
	}
	return noAnswer(address, os.ErrDeadlineExceeded)
}

// abandon frees what a failed login has taken, which the BMC would otherwise keep for a minute.
func (s *session) abandon(ctx context.Context, seen handshake) {
	if seen.id != 0 && seen.sent != types.PayloadTypeRAKPMessage1 {
		s.close(ctx)
		return
	}
	if seen.id != 0 {
		_ = s.post(ctx, &rmcpplus.RAKPMessage3{RmcpStatusCode: types.RmcpStatusCodeInvalidIntegrityCheckValue, ManagedSystemSessionID: seen.id})
	}
	_ = s.socket.Close()
}

// closeTimeout is how long the end of a session may take once the caller's context has ended.
const closeTimeout = 2 * time.Second

func (s *session) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	_ = s.socket.SetReadDeadline(time.Now()) // a read that was given up on may still hold the socket
	_ = s.client.Close(ctx)                  // a BMC that misses this drops the session after a minute
}

// refusal is a completion code other than success.
type refusal struct {
	address string
	command command
	code    types.CompletionCode
}

func (r refusal) Error() string {
	return fmt.Sprintf("the BMC at %s refused %s with the code %#02x (%s)", r.address, r.command.name, byte(r.code),
		types.StrCC(r.command.request().Command(), byte(r.code)))
}

func (r refusal) Is(target error) bool {
	const invalidCommand, invalidForLUN, notPresent, disabled = 0xc1, 0xc2, 0xcb, 0xd6
	return target == ErrUnsupported && (r.code == invalidCommand || r.code == invalidForLUN || r.code == notPresent || r.code == disabled)
}

func (c command) request(data ...byte) *client.CommandRawRequest {
	return &client.CommandRawRequest{NetFn: c.netFn, Cmd: c.id, Name: c.name, Data: data}
}

// send returns the data of the BMC's response.
func (s *session) send(ctx context.Context, c command, data ...byte) ([]byte, error) {
	var response client.CommandRawResponse
	err := s.client.Exchange(ctx, c.request(data...), &response)
	if coded, ok := errors.AsType[*types.ResponseError](err); ok {
		return nil, refusal{s.address, c, coded.CompletionCode()}
	} else if err != nil {
		return nil, silence(s.address, err)
	}
	return response.Response, nil
}

// post sends a packet and waits for nothing.
func (s *session) post(ctx context.Context, request types.Request) error {
	packet, err := s.client.BuildRmcpRequest(ctx, request)
	if err == nil {
		_, err = s.socket.Conn.Write(packet.Pack())
	}
	return err
}
