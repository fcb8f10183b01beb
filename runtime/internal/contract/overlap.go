package contract

import "refit/runtime"

// beside starts a second instance of web, and returns once that has written its word.
func (f *fixture) beside(word string) runtime.Instance {
	f.Helper()
	rev := f.revision("web", serving("echo "+word))
	rev.Beside = true
	inst := f.stage(rev)
	f.must(optional[runtime.Overlapper](f).ActivateBeside(f.ctx(), inst))
	f.awaitOutput(inst, word)
	return f.awaitState(inst, runtime.Running)
}

// promote does so twice, and checks that neither instance is disturbed.
func (f *fixture) promote(inst, other runtime.Instance) {
	f.Helper()
	for range 2 {
		f.must(optional[runtime.Overlapper](f).Promote(f.ctx(), f.observe(inst)))
	}
	f.expectListed("web", inst, other)
	f.expectUndisturbed(inst)
	f.expectUndisturbed(other)
}

func secondInstanceTakesOver(f *fixture) {
	old := f.running("web")
	next := f.beside("next")
	f.expectListed("", old, next)
	f.expectUndisturbed(old)

	f.driver = f.harness.NewDriver(f.T, f.site)
	f.promote(next, old)
	f.discard(old)
	f.expectListed("web", next)
	f.expectUndisturbed(next)
	// From then on it is an instance like any other.
	f.expectListed("web", f.replace(f.restart(next), f.revision("web", serving("echo last"))))
}

func firstInstanceTakesItsNameBack(f *fixture) {
	old := f.running("web")
	next := f.beside("next")
	f.promote(next, old)
	f.discard(next)
	f.must(optional[runtime.Overlapper](f).Promote(f.ctx(), f.observe(old)))
	f.expectListed("web", old)
	f.expectUndisturbed(old)
}
