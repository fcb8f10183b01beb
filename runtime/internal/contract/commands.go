package contract

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"refit/runtime"
)

func shell(format string, args ...any) []string {
	return []string{"sh", "-c", fmt.Sprintf(format, args...)}
}

func (f *fixture) expectResult(got runtime.Result, code int, texts ...string) {
	f.Helper()
	if got.ExitCode != code || len(got.Output) > 64<<10 {
		f.Fatalf("got exit code %d and %d bytes, want %d and at most 64 KiB: %.200q", got.ExitCode, len(got.Output), code, got.Output)
	}
	for _, text := range texts {
		if !strings.Contains(got.Output, text) {
			f.Fatalf("the output %.200q lacks %q", got.Output, text)
		}
	}
}

func execRunsInside(f *fixture) {
	executor := optional[runtime.Executor](f)
	inst := f.start("web", f.visiting("visited"), f.file("app.conf", "setting"))
	f.awaitOutput(inst, "[visited]")
	inst = f.observe(inst)

	result, err := executor.Exec(f.ctx(), inst, shell(`cat %s/app.conf; cat "%s/visits" >&2; exit 4`, f.harness.FilesDir, f.harness.DataDir))
	f.must(err)
	f.expectResult(result, 4, "setting", "visited")

	result, err = executor.Exec(f.ctx(), inst, shell("seq 30000; echo end"))
	f.must(err)
	f.expectResult(result, 0, "30000\nend")
	f.expectUndisturbed(inst)

	f.must(f.driver.Stop(f.ctx(), inst))
	if _, err := executor.Exec(f.ctx(), inst, shell("true")); err == nil {
		f.Error("Exec in a stopped instance gave no error")
	}
}

func checkChangesNothing(f *fixture) {
	checker := optional[runtime.Checker](f)
	old := f.start("web", f.visiting("a"), f.file("app.conf", "old"))
	f.awaitOutput(old, "[a]")
	old = f.observe(old)
	rev := f.revision("web", f.visiting("b"), f.file("app.conf", "new setting"))

	result, err := checker.Check(f.ctx(), rev, shell("cat %s/app.conf; echo refused >&2; exit 5", f.harness.FilesDir), time.Hour)
	f.must(err)
	f.expectResult(result, 5, "new setting", "refused")

	// The write may fail or go elsewhere, hence the subshell.
	spoil := fmt.Sprintf(`(echo spoilt > "%s/visits") 2>/dev/null;`, f.harness.DataDir)
	if f.harness.NoOwnData {
		spoil = ""
	}
	result, err = checker.Check(f.ctx(), rev, shell("%s seq 30000; echo end", spoil), time.Hour)
	f.must(err)
	f.expectResult(result, 0, "30000\nend")

	f.expectListed("web", old)
	f.expectUndisturbed(old)
	f.awaitOutput(f.replace(old, rev), "[ab]")
}

func checkEndsAtItsLimit(f *fixture) {
	checker := optional[runtime.Checker](f)
	rev := f.revision("web", serving("echo up"))
	// Closed streams must not pass for its end.
	result, err := checker.Check(f.ctx(), rev, shell("exec >&- 2>&-; sleep 3600"), 500*time.Millisecond)
	if !errors.Is(err, runtime.ErrOverdue) {
		f.Fatalf("a check that hangs gave %+v and the error %v", result, err)
	}
	f.expectListed("web")
}

func checkEndsWithContext(f *fixture) {
	checker := optional[runtime.Checker](f)
	rev := f.revision("web", serving("echo up"))
	ctx, cancel := context.WithTimeout(f.Context(), 500*time.Millisecond)
	defer cancel()
	if result, err := checker.Check(ctx, rev, shell("sleep 3600"), time.Hour); err == nil || errors.Is(err, runtime.ErrOverdue) {
		f.Fatalf("an interrupted check gave %+v and the error %v", result, err)
	}
	for _, inst := range f.list("") {
		if !inst.Scratch {
			f.Errorf("the check left %+v, which is not marked as scratch", inst)
		}
	}
}
