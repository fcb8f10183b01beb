package machine

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"refit/internal/lazy"
	"refit/internal/statefile"
	"refit/runtime"
	"refit/runtime/internal/tail"
)

const (
	// logLimit is the size at which a log replaces the one before it.
	logLimit    = 1 << 20
	followEvery = 250 * time.Millisecond
)

// logFile is the path of a machine's log. Each line begins with its time. No verdict needs it, so writing never fails.
type logFile string

func (d *driver) logsDir() string { return filepath.Join(d.site.StateDir, "logs") }

func (d *driver) log(machine string) logFile {
	return logFile(filepath.Join(d.logsDir(), machine+".log"))
}

func (l logFile) earlier() string { return string(l) + ".1" }

// step adds a line of refit's or the installer's. server may be empty.
func (l logFile) step(server, text string) {
	if server != "" {
		text = server + ": " + text
	}
	l.add("refit: " + text)
}

var (
	// tokens are those of a network boot, which iPXE and the kernel print on the console.
	tokens  = lazy.MustCompile(`[A-Z2-7]{26}`)
	escapes = lazy.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])`)
)

func (l logFile) add(text string) {
	text = strings.Map(func(r rune) rune {
		if r == '\t' || r == '\n' {
			return ' '
		} else if !unicode.IsGraphic(r) {
			return -1
		}
		return r
	}, escapes.ReplaceAllString(strings.TrimRight(text, "\r\n"), ""))
	if strings.TrimSpace(text) == "" || os.MkdirAll(filepath.Dir(string(l)), 0o700) != nil {
		return
	}
	if info, err := os.Stat(string(l)); err == nil && info.Size() >= logLimit {
		_ = os.Rename(string(l), l.earlier())
	}
	if file, err := os.OpenFile(string(l), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.WriteString(time.Now().UTC().Format(time.RFC3339Nano) + " " + tokens.ReplaceAllString(text, "***") + "\n")
		_ = file.Close()
	}
}

// logReader returns the whole lines that a log has gained.
type logReader struct {
	log    logFile
	last   os.FileInfo
	offset int64
}

func (r *logReader) next() ([]byte, error) {
	now, err := os.Stat(string(r.log))
	if err != nil {
		return nil, statefile.IgnoreMissing(err)
	}
	var earlier []byte
	if r.last == nil || !os.SameFile(r.last, now) || now.Size() < r.offset {
		if earlier, err = linesFrom(r.log.earlier(), r.offset); err != nil {
			return nil, err
		}
		r.offset = 0
	}
	lines, err := linesFrom(string(r.log), r.offset)
	r.last, r.offset = now, r.offset+int64(len(lines))
	return append(earlier, lines...), err
}

func linesFrom(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, statefile.IgnoreMissing(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, offset, 2*logLimit))
	return text[:bytes.LastIndexByte(text, '\n')+1], err
}

// Logs gives the log of the instance's machine, which outlasts its instances. An instance with only a name will do.
func (d *driver) Logs(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	if opts.ThisStart && inst.StartedAt.After(opts.Since) {
		opts.Since = inst.StartedAt
	}
	reader := &logReader{log: d.log(inst.Name)}
	copyNew := func(last int) error {
		lines, err := reader.next()
		var chosen []byte
		for line := range bytes.Lines(lines) {
			stamp, text, _ := bytes.Cut(line, []byte(" "))
			if at, err := time.Parse(time.RFC3339Nano, string(stamp)); err != nil || at.Before(opts.Since) {
				continue
			}
			if opts.Timestamps {
				text = line
			}
			chosen = append(chosen, text...)
		}
		if err == nil && len(chosen) > 0 {
			_, err = w.Write(tail.Lines(chosen, last))
		}
		return err
	}
	if err := copyNew(opts.Tail); err != nil || !opts.Follow {
		return err
	}
	defer d.followConsole(ctx, inst)()
	return tail.Follow(ctx, followEvery, func() (bool, error) {
		all, err := d.servers()
		if err != nil {
			return false, err
		}
		return inst.ID != "" && all.having(d.site.Name, inst.ID) == nil, copyNew(0)
	})
}
