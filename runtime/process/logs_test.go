//go:build linux

package process

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"refit/runtime"
)

func TestALogIsBoundedAndKeepsTheLatestOutput(t *testing.T) {
	const lines = 1_000_000
	f := newFixture(t)
	f.start(job(fmt.Sprint("seq ", lines)))
	f.await(runtime.Exited)
	var all strings.Builder
	for i := range lines {
		fmt.Fprintln(&all, i+1)
	}
	kept := f.logs(runtime.LogOptions{ThisStart: true})
	if len(kept) > 4<<20 || len(kept) < 2<<20 || !strings.HasSuffix(all.String(), kept) {
		t.Errorf("kept %d bytes, from %.20q", len(kept), kept)
	}
	tail := f.logs(runtime.LogOptions{Tail: 300_000})
	if !strings.HasPrefix(tail, "700001\n") || !strings.HasSuffix(kept, tail) {
		t.Errorf("a tail across segments has %d bytes, from %.20q", len(tail), tail)
	}
}

func TestOutputIsSelectedByStartAndByLine(t *testing.T) {
	f := newFixture(t)
	process := shell(`printf x >> runs; printf "begin\n$(cat runs)"; exit 1`)
	process.Restart = "on-failure:2"
	f.start(process)
	inst := f.await(runtime.Exited)
	rec, err := f.driver.store.read(inst.ID)
	f.must(err)
	for _, tt := range []struct {
		start int
		opts  runtime.LogOptions
		want  string
	}{
		{2, runtime.LogOptions{}, "begin\nx\nbegin\nxx\nbegin\nxxx"},
		{2, runtime.LogOptions{Tail: 3}, "xx\nbegin\nxxx"},
		{2, runtime.LogOptions{Tail: 3, ThisStart: true}, "begin\nxxx"},
		{1, runtime.LogOptions{ThisStart: true}, "begin\nxx\nbegin\nxxx"},
	} {
		var out strings.Builder
		inst.StartedAt = rec.Starts[tt.start].At
		f.must(f.driver.Logs(f.ctx, inst, tt.opts, &out))
		if out.String() != tt.want {
			t.Errorf("%+v gave %q", tt, out.String())
		}
	}
}

func TestACommandRunsOnWhenItsLogCannotBeWritten(t *testing.T) {
	f := newFixture(t)
	inst := f.stage(job("seq 100000"))
	f.must(os.WriteFile(f.driver.store.logsRoot(), []byte("in the way"), 0o600))
	f.must(f.driver.Activate(f.ctx, inst))
	if inst := f.await(runtime.Exited); inst.ExitCode != 0 {
		t.Errorf("got %+v", inst)
	}
}
