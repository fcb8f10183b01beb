package engineerr

import (
	"context"
	"errors"
	"io"
	"syscall"
	"testing"

	"refit/runtime"
)

func TestRefusedWrapsErrRefused(t *testing.T) {
	if err := Refused("%d disks", 2); !errors.Is(err, runtime.ErrRefused) || err.Error() != "refused: 2 disks" {
		t.Errorf("got %v", err)
	}
}

func TestATransientErrorKeepsItsTextAndIsNoRefusal(t *testing.T) {
	err := Transient(Refused("its disk is open"))
	if !errors.Is(err, runtime.ErrUnavailable) || errors.Is(err, runtime.ErrRefused) || err.Error() != "refused: its disk is open" {
		t.Errorf("got %v", err)
	}
}

func TestUnavailableNamesTheNextStep(t *testing.T) {
	for cause, want := range map[error]string{
		context.Canceled:         "context canceled",
		context.DeadlineExceeded: "engine unavailable: LXD at /s did not answer in time",
		syscall.EACCES:           "engine unavailable: no permission to use LXD at /s; run as root",
		syscall.ECONNREFUSED:     "engine unavailable: LXD is not running at /s; start it",
		io.EOF:                   "engine unavailable: LXD at /s does not answer: EOF",
	} {
		_, dialing := errors.AsType[syscall.Errno](cause)
		err := Unavailable("LXD", "/s", cause, dialing, "start it")
		if err.Error() != want || errors.Is(err, runtime.ErrUnavailable) == errors.Is(cause, context.Canceled) {
			t.Errorf("%v: got %q, want %q", cause, err, want)
		}
	}
}
