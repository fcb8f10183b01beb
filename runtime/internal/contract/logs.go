package contract

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"refit/internal/lab"
	"refit/runtime"
)

func logsCanBeTailed(f *fixture) {
	f.awaitOutput(f.start("noisy", serving("echo complaint >&2")), "complaint")

	inst := f.start("web", serving("echo one; echo two; echo three"))
	f.awaitOutput(inst, "three")
	// A machine's console has lines of its own, so the tail is compared with the whole.
	f.await("the last two lines", func() (bool, string) {
		tail, all := f.logs(inst, runtime.LogOptions{Tail: 2}), f.logs(inst, runtime.LogOptions{})
		return strings.Count(tail, "\n") == 2 && strings.HasSuffix(all, "\n"+tail), fmt.Sprintf("%q of %q", tail, all)
	})
}

func logsOfThisStart(f *fixture) {
	inst := f.start("web", f.visiting("x"))
	f.awaitOutput(inst, "[x]")
	inst = f.restart(inst)
	f.awaitOutput(inst, "[xx]")
	if out := f.logs(inst, runtime.LogOptions{ThisStart: true}); strings.Contains(out, "[x]") || !strings.Contains(out, "[xx]") {
		f.Errorf("this start's output is %q, want [xx] without [x]", out)
	}
	if out := f.logs(inst, runtime.LogOptions{}); !strings.Contains(out, "[x]") {
		f.Errorf("the whole output is %q, want the first start's too", out)
	}
}

func logsHaveTimes(f *fixture) {
	began := time.Now().Truncate(time.Second) // as some engines keep whole seconds
	inst := f.start("web", f.visiting("x"))
	f.awaitOutput(inst, "[x]")
	between := time.Now().Truncate(time.Second).Add(time.Second)
	f.await("the next second", func() (bool, string) { return time.Now().After(between), "an earlier one" })
	inst = f.restart(inst)
	f.awaitOutput(inst, "[xx]")

	var unstamped string
	for line := range strings.Lines(f.logs(inst, runtime.LogOptions{Timestamps: true})) {
		stamp, text, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		misplaced := strings.Contains(text, "[x]") && !at.Before(between) || strings.Contains(text, "[xx]") && at.Before(between)
		if unstamped += text; err != nil || at.Before(began) || at.After(time.Now()) || misplaced {
			f.Errorf("the line %q has no time, or a wrong one; the second start came after %s", line, between)
		}
	}
	if all := f.logs(inst, runtime.LogOptions{}); !strings.HasPrefix(all, unstamped) || !strings.Contains(unstamped, "[x]") {
		f.Errorf("without its times the output is %q, want %q", unstamped, all)
	}
	followed, _ := f.follow(f.ctx(), inst, runtime.LogOptions{Since: between})
	f.awaitText(followed, "[xx]")
	for _, out := range []string{followed.String(), f.logs(inst, runtime.LogOptions{Since: between, Tail: 100, Timestamps: true})} {
		if strings.Contains(out, "[x]") || !strings.Contains(out, "[xx]") {
			f.Errorf("the output since the first start is %q, want [xx] without [x]", out)
		}
	}
}

func logsRefuseTimes(f *fixture) {
	for _, opts := range []runtime.LogOptions{{Timestamps: true}, {Since: time.Now()}} {
		var out strings.Builder
		if err := optional[runtime.Logger](f).Logs(f.ctx(), runtime.Instance{}, opts, &out); !errors.Is(err, runtime.ErrNoTimes) || out.Len() > 0 {
			f.Errorf("%+v gave %q and %v, want ErrNoTimes", opts, &out, err)
		}
	}
}

func logsAreFollowed(f *fixture) {
	inst := f.start("web", f.visiting("x"))
	out, ended := f.follow(f.ctx(), inst, runtime.LogOptions{})
	f.awaitText(out, "[x]")
	f.restart(inst)
	f.awaitText(out, "[xx]")
	f.discard(inst)
	f.must(<-ended)
	if strings.Count(out.String(), "[x]") != 1 || strings.Count(out.String(), "[xx]") != 1 {
		f.Errorf("followed %q, want each line once", out)
	}
}

func followEndsWithContext(f *fixture) {
	ctx, cancel := context.WithCancel(f.ctx())
	defer cancel()
	out, ended := f.follow(ctx, f.start("web", serving("echo hello")), runtime.LogOptions{})
	f.awaitText(out, "hello")
	cancel()
	f.awaitCancelled(ended)
}

func (f *fixture) follow(ctx context.Context, inst runtime.Instance, opts runtime.LogOptions) (*lab.Transcript, <-chan error) {
	opts.Follow = true
	logger, out, ended := optional[runtime.Logger](f), &lab.Transcript{}, make(chan error, 1)
	go func() { ended <- logger.Logs(ctx, inst, opts, out) }()
	return out, ended
}

// awaitCancelled waits for a call whose context was cancelled. It may return that error or none.
func (f *fixture) awaitCancelled(ended <-chan error) {
	f.Helper()
	select {
	case err := <-ended:
		if !errors.Is(err, context.Canceled) {
			f.must(err)
		}
	case <-f.ctx().Done():
		f.Fatal("the call outlived its context")
	}
}

func (f *fixture) awaitText(out *lab.Transcript, want string) {
	f.Helper()
	f.await(fmt.Sprintf("%q", want), func() (bool, string) {
		text := out.String()
		return strings.Contains(text, want), fmt.Sprintf("%q", text)
	})
}
