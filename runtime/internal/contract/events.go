package contract

import (
	"context"
	"fmt"

	"refit/runtime"
)

func watchReportsChanges(f *fixture) {
	watcher := optional[runtime.Watcher](f)
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	names, ended := make(chan string, 1024), make(chan error, 1)
	go func() { ended <- watcher.Watch(ctx, func(name string) { names <- name }) }()
	if first := f.nextEvent(names, "the first call"); first != "" {
		f.Fatalf(`the first call was with %q, want ""`, first)
	}

	inst := f.start("web", serving("echo up"))
	f.awaitByEvents(names, inst, runtime.Running)
	f.must(f.driver.Stop(f.ctx(), inst))
	f.awaitByEvents(names, inst, runtime.Stopped)
	f.awaitByEvents(names, f.start("job", job("sleep 1")), runtime.Exited)

	cancel()
	f.awaitCancelled(ended)
}

// awaitByEvents observes the instance only when told to, as the agent does.
func (f *fixture) awaitByEvents(names <-chan string, inst runtime.Instance, state runtime.State) {
	f.Helper()
	for {
		name := f.nextEvent(names, fmt.Sprintf("word that %s is %s", inst.Name, state))
		if (name == "" || name == inst.Name) && f.observe(inst).State == state {
			return
		}
	}
}

func (f *fixture) nextEvent(names <-chan string, what string) string {
	f.Helper()
	select {
	case name := <-names:
		return name
	case <-f.ctx().Done():
		f.Fatalf("gave up waiting for %s", what)
		return ""
	}
}
