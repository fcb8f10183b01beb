package tail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestBufferKeepsTheEnd(t *testing.T) {
	var b Buffer
	filler := strings.Repeat("x", Limit)
	fmt.Fprint(&b, "first")
	if n, err := fmt.Fprint(&b, filler, "last"); n != Limit+4 || err != nil {
		t.Errorf("wrote %d bytes: %v", n, err)
	}
	if string(b) != filler[4:]+"last" {
		t.Errorf("kept %d bytes, starting with %.8q", len(b), b)
	}
}

func TestLinesCountsFromTheEnd(t *testing.T) {
	for _, c := range []struct {
		text string
		n    int
		want string
	}{{"a\nb\nc\n", 2, "b\nc\n"}, {"a\nb\nc", 1, "c"}, {"a\nb\n", 5, "a\nb\n"}, {"a\nb\n", 0, "a\nb\n"}, {"", 1, ""}} {
		if got := Lines([]byte(c.text), c.n); string(got) != c.want {
			t.Errorf("last %d of %q: got %q, want %q", c.n, c.text, got, c.want)
		}
	}
}

func TestFollowEndsAtRemovalFailureOrTimeout(t *testing.T) {
	for _, c := range []struct {
		removed   bool
		err, want error
		calls     int
	}{{true, nil, nil, 1}, {false, io.ErrClosedPipe, io.ErrClosedPipe, 1}, {false, nil, context.DeadlineExceeded, 3}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 3500*time.Millisecond)
			defer cancel()
			calls := 0
			err := Follow(ctx, time.Second, func() (bool, error) {
				calls++
				return c.removed, c.err
			})
			if !errors.Is(err, c.want) || calls != c.calls {
				t.Errorf("got %v after %d calls, want %v after %d", err, calls, c.want, c.calls)
			}
		})
	}
}
