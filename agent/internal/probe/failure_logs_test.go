package probe

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"refit/runtime"
	"refit/spec"
)

// logFiles is a driver whose instances have these files.
type logFiles struct {
	runtime.Driver
	files map[string]string
}

func (d logFiles) ReadFileEnd(ctx context.Context, _ runtime.Instance, path string, limit int) ([]byte, int64, error) {
	text, exists := d.files[path]
	switch {
	case path == "/hangs":
		<-ctx.Done()
		return nil, 0, errors.New("no answer")
	case !exists:
		return nil, 0, fs.ErrNotExist
	}
	return []byte(text[max(0, len(text)-limit):]), int64(len(text)), nil
}

func TestOnlyTheNewLinesOfALogFileAreQuoted(t *testing.T) {
	long := strings.Repeat("old line\n", logWindow)
	for name, c := range map[string]struct {
		before, after string
		want          []string
	}{
		"appended":                         {"old\n", "old\nnew\r\nnewer", []string{"new", "newer"}},
		"appended to a long file":          {long, long + "new\n", []string{"new"}},
		"unchanged":                        {"old\nunfinished", "old\nunfinished", nil},
		"rotated":                          {long, "new\n", []string{"new"}},
		"emptied, and as long again":       {"old\n", "new\n", []string{"new"}},
		"emptied, and longer":              {"old\n", "new\nnewer\n", []string{"new", "newer"}},
		"many lines":                       {"", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n", strings.Fields("1 2 3 4 5 6 7 8 9 10")},
		"a secret across the old end":      {"old\npassword hun", "old\npassword hunter2\n", []string{"password ***"}},
		"a secret across the part to read": {"", "hunter2" + strings.Repeat(" ", logWindow-9) + "\nnew\n", []string{"new"}},
	} {
		t.Run(name, func(t *testing.T) {
			driver := logFiles{files: map[string]string{"/log": c.before}}
			s := Subject{Driver: driver, Rules: spec.Rules{FailureLogs: []string{"/log"}}, Redact: redact}
			sizes := LogSizes(t.Context(), driver, s.Instance, s.Rules.FailureLogs)
			driver.files["/log"] = c.after
			var want []string
			for _, line := range c.want {
				want = append(want, "/log: "+line)
			}
			if got := NewLogLines(t.Context(), s, sizes); !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestALogFileMayBeNewMissingOrUnreadable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver := logFiles{files: map[string]string{}}
		s := Subject{Driver: driver, Rules: spec.Rules{FailureLogs: []string{"/new", "/missing", "/hangs"}}, Redact: redact}
		sizes := LogSizes(t.Context(), driver, s.Instance, s.Rules.FailureLogs)
		driver.files["/new"] = "first\n"
		want := []string{"/new: first", "/hangs: (cannot be read: no answer)"}
		if got := NewLogLines(t.Context(), s, sizes); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
