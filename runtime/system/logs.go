//go:build linux

package system

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"refit/internal/boot"
	"refit/internal/foreign"
	"refit/runtime"
	"refit/runtime/internal/tail"
)

// followInterval is how often a followed instance is looked for.
const followInterval = 200 * time.Millisecond

var errRemoved = errors.New("the instance was removed")

// Logs gives the unit's journal from the instance's first start, or from opts.Since. Without a unit, it gives the output of apply.
func (d *driver) Logs(ctx context.Context, wanted runtime.Instance, opts runtime.LogOptions, w io.Writer) error {
	_, inst, err := d.find(wanted)
	if err != nil || inst == nil || inst.FirstActivated.IsZero() && !opts.Follow {
		return err
	}
	if inst.Unit == "" {
		return d.applyLogs(ctx, inst, opts, w)
	}
	r := journalReader{unit: inst.Unit, opts: opts, since: opts.Since, w: w}
	if opts.Since.IsZero() {
		r.since = cmp.Or(inst.FirstActivated, time.Now())
	}
	if micros, err := strconv.ParseInt(opts.After, 10, 64); err == nil && time.UnixMicro(micros).After(r.since) {
		r.since = time.UnixMicro(micros)
	}
	if opts.ThisStart {
		u, err := showUnit(ctx, inst.Unit)
		if err != nil {
			return err
		}
		if r.sinceBoot = u.left.monotonic; inst.Start.Time.After(r.since) {
			r.since = inst.Start.Time
		}
	}
	if wanted.State == runtime.Exited || wanted.State == runtime.Restarting {
		syncJournal(ctx) // its last words are the ones that matter
	}
	if opts.Quote && opts.Tail > 0 && !opts.Follow {
		return r.quote(ctx)
	} else if !opts.Follow {
		return r.read(ctx, r.write)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		cancel(cmp.Or(tail.Follow(ctx, followInterval, func() (bool, error) {
			_, inst, err := d.find(wanted)
			return inst == nil, err
		}), errRemoved))
	}()
	if err = r.read(ctx, r.write); ctx.Err() != nil {
		return ignore(context.Cause(ctx), errRemoved)
	}
	return err
}

func (d *driver) applyLogs(ctx context.Context, inst *instance, opts runtime.LogOptions, w io.Writer) error {
	var shown time.Time
	copyNew := func() (removed bool, err error) {
		_, now, err := d.find(runtime.Instance{Tag: inst.Tag, ID: inst.ID})
		if now == nil || now.Start.Output == "" || now.Start.Time.Equal(shown) || now.Start.Time.Before(opts.Since) {
			return now == nil, err
		}
		shown = now.Start.Time
		return false, writeLines(w, tail.Lines([]byte(now.Start.Output), opts.Tail), shown, opts)
	}
	if _, err := copyNew(); err != nil || !opts.Follow {
		return err
	}
	return tail.Follow(ctx, followInterval, copyNew)
}

func writeLines(w io.Writer, text []byte, when time.Time, opts runtime.LogOptions) error {
	var prefix string
	if opts.Timestamps {
		prefix = when.UTC().Format(time.RFC3339Nano) + " "
	}
	for line := range bytes.SplitSeq(bytes.TrimSuffix(text, []byte("\n")), []byte("\n")) {
		if _, err := fmt.Fprintf(w, "%s%s\n", prefix, line); err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) LogEnd(ctx context.Context, _ runtime.Instance) (string, error) {
	syncJournal(ctx)
	return strconv.FormatInt(time.Now().UnixMicro(), 10), nil
}

// syncJournal waits, briefly, until the journal has all that was sent to it.
func syncJournal(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = journalctl(ctx, "--sync").Run() // without it, a last line may be missing
}

func journalctl(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "journalctl", args...)
	cmd.Env = foreign.SystemdEnv()
	return cmd
}

// journalReader selects by time itself, as versions of journalctl differ in what --lines means beside --since.
type journalReader struct {
	unit  string
	opts  runtime.LogOptions
	since time.Time
	// sinceBoot, in microseconds, leaves out the earlier runs of this boot.
	sinceBoot int64
	w         io.Writer
}

type journalEntry struct {
	Realtime  int64          `json:"__REALTIME_TIMESTAMP,string"`
	Monotonic int64          `json:"__MONOTONIC_TIMESTAMP,string"`
	Boot      string         `json:"_BOOT_ID"`
	PID       journalMessage `json:"_PID"`
	Message   journalMessage `json:"MESSAGE"`
}

// journalMessage is a string, or a list of bytes where it is not printable.
type journalMessage []byte

func (m *journalMessage) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*m = journalMessage(text)
	} else if json.Unmarshal(data, (*[]byte)(m)) != nil { // an entry with several
		*m = bytes.Clone(data)
	}
	return nil
}

func (r journalReader) read(ctx context.Context, each func(journalEntry) error) error {
	args := []string{"--unit=" + r.unit, "--output=json", "--output-fields=MESSAGE,_PID", "--all", "--quiet", "--no-pager"}
	if r.opts.Tail > 0 {
		args = append(args, "--lines="+strconv.Itoa(r.opts.Tail))
	} else {
		args = append(args, "--no-tail", fmt.Sprintf("--since=@%d", max(r.since.Unix(), 1)))
	}
	if r.opts.Follow {
		args = append(args, "--follow")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var complaint tail.Buffer
	cmd := journalctl(ctx, args...)
	cmd.Stderr, cmd.SysProcAttr = &complaint, &syscall.SysProcAttr{Setpgid: true}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("reading the journal: %w", err)
	}
	if err = r.decode(output, each); err != nil {
		cancel()
	}
	if waitErr := cmd.Wait(); err == nil && waitErr != nil {
		err = fmt.Errorf("reading the journal: %s", cmp.Or(strings.TrimSpace(string(complaint)), waitErr.Error()))
	}
	return err
}

func (r journalReader) decode(output io.Reader, each func(journalEntry) error) error {
	for decoder := json.NewDecoder(output); ; {
		var e journalEntry
		if err := decoder.Decode(&e); err != nil {
			return ignore(err, io.EOF)
		}
		when := time.UnixMicro(e.Realtime)
		if when.Before(r.since) || e.Monotonic < r.sinceBoot || r.sinceBoot > 0 && e.Boot != strings.ReplaceAll(boot.ID(), "-", "") {
			continue
		}
		if err := each(e); err != nil {
			return err
		}
	}
}

func (r journalReader) write(e journalEntry) error {
	return writeLines(r.w, e.Message, time.UnixMicro(e.Realtime), r.opts)
}
