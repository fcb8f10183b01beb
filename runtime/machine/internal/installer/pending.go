package installer

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// Main returns at once, unless this process is the installer. Then it never returns.
func Main() {}

// CheckBinary says why this binary cannot be the installer, or returns nil.
func CheckBinary() error { return errors.ErrUnsupported }

// Initrd returns a cpio archive with this binary as /refit, padded to a multiple of 4 bytes. It is read from the
// binary as it is sent. ReadAt and Size may be used by many at once. It fails if CheckBinary does.
func Initrd() (*io.SectionReader, error) { return nil, errors.ErrUnsupported }

// CheckImage reads the image's partition table, and wraps ErrBadImage if no seed can be added to it.
func CheckImage(Image) error { return errors.ErrUnsupported }

// Session is the host's end of one boot. It serves all below refit.url, with that prefix stripped.
type Session struct{}

// NewSession checks the order, with its image's table and its seed's size. Call it before anything is powered off.
func NewSession(Order, Hooks) (*Session, error) { return nil, errors.ErrUnsupported }

func (*Session) ServeHTTP(http.ResponseWriter, *http.Request) {}

// Contacted is closed at the installer's first report.
func (*Session) Contacted() <-chan struct{} { return nil }

// Wait returns when the order is done or has failed, or ctx ends, and closes the session.
// The deadline for the first report is the caller's. From then on, Wait keeps its own.
func (*Session) Wait(context.Context) (Result, error) { return Result{}, errors.ErrUnsupported }

// Close ends the session, which then gives no order and serves nothing. It may be called at any time, and again.
func (*Session) Close() {}

// SameUUID reports whether two UUIDs name one machine. Some BMCs reverse the bytes of the first three fields.
func SameUUID(a, b string) bool { return false }
