package bmc

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/bougou/go-ipmi/pkg/types"
)

var (
	activatePayload   = command{types.NetFnAppRequest, 0x48, "Activate Payload"}
	deactivatePayload = command{types.NetFnAppRequest, 0x49, "Deactivate Payload"}
	getPayloadHolder  = command{types.NetFnAppRequest, 0x4b, "Get Payload Instance Info"}
)

// sol and firstInstance name the serial console among a BMC's payloads.
const sol, firstInstance = byte(types.PayloadTypeSOL), 1

func (b *ipmi) Console(ctx context.Context, w io.Writer) error {
	err := b.console(ctx, w)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // that is how it is told to end
	}
	return err
}

func (b *ipmi) console(ctx context.Context, w io.Writer) error {
	// Some BMCs keep the console for administrators.
	s, err := b.login(ctx, types.PrivilegeLevelAdministrator)
	if errors.Is(err, errRights) {
		s, err = b.login(ctx, types.PrivilegeLevelOperator)
	}
	if err != nil {
		return err
	}
	defer s.close(ctx)

	const encrypted, signed, alertsDeferred = 0x80, 0x40, 0x04
	_, err = s.send(ctx, activatePayload, sol, firstInstance, encrypted|signed|alertsDeferred, 0, 0, 0)
	if refused, ok := errors.AsType[refusal](err); ok {
		const active, disabled, limitReached, invalidField = 0x80, 0x81, 0x82, 0xcc
		switch refused.code {
		case active, limitReached:
			return ErrConsoleInUse
		case disabled, invalidField:
			return fmt.Errorf("%w: its serial over LAN is off", ErrUnsupported)
		}
	}
	if err != nil {
		return err
	}
	defer s.releaseConsole(ctx)
	return s.copyConsole(ctx, w, b.resendAfter)
}

// releaseConsole leaves alone a console that someone has taken over meanwhile.
func (s *session) releaseConsole(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	holder, _ := s.send(ctx, getPayloadHolder, sol, firstInstance)
	if len(holder) >= 4 && binary.LittleEndian.Uint32(holder) == s.socket.handshake().id {
		_, _ = s.send(ctx, deactivatePayload, sol, firstInstance, 0, 0, 0, 0) // closing the session should do it too
	}
}

// copyConsole acknowledges and writes what the BMC sends. The library's own loop sends ten packets a second, and gives
// up at the first one that is lost.
func (s *session) copyConsole(ctx context.Context, w io.Writer, askEvery time.Duration) error {
	s.socket.lend(true)
	defer s.socket.lend(false)
	conn := s.socket.Conn
	defer context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })()

	const mostUnanswered, deactivating = 10, 0x10
	var last types.SOLPayloadResponse
	packet := make([]byte, 4096)
	for unanswered := 0; unanswered < mostUnanswered; {
		// A question keeps the session alive, and shows that the BMC still is.
		if err := errors.Join(s.post(ctx, getChassisStatus.request()), conn.SetReadDeadline(time.Now().Add(askEvery))); err != nil {
			return silence(s.address, err)
		}
		for unanswered++; ctx.Err() == nil; unanswered = 0 {
			n, err := conn.Read(packet)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				break
			} else if err != nil {
				return silence(s.address, err)
			}
			var got types.SOLPayloadResponse
			if kind, _ := payloadOf(packet[:n]); kind != types.PayloadTypeSOL || s.client.ParseRmcpResponse(ctx, packet[:n], types.CommandSOLPayload, &got) != nil {
				continue
			}
			if got.SequenceNumber != 0 {
				if err := s.takeOutput(ctx, w, last, got); err != nil {
					return err
				}
				last = got
			}
			if got.ControlByte&deactivating != 0 {
				return ErrConsoleInUse
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return silence(s.address, os.ErrDeadlineExceeded)
}

func (s *session) takeOutput(ctx context.Context, w io.Writer, last, got types.SOLPayloadResponse) error {
	fresh := got.CharacterData
	ack := types.SOLPayloadPacket{AckedSequenceNumber: got.SequenceNumber, AcceptedCharacterCount: byte(len(fresh))}
	_ = s.post(ctx, &types.SOLPayloadRequest{SOLPayloadPacket: ack}) // the BMC repeats itself if this is lost
	// A repeated packet may have grown.
	if got.SequenceNumber == last.SequenceNumber {
		fresh = fresh[min(len(last.CharacterData), len(fresh)):]
	}
	_, err := w.Write(fresh)
	return err
}
