package report

import (
	"context"
	"errors"
	"strings"

	"refit/agent/internal/plan"
	"refit/agent/internal/view"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// addOverwrites adds to a step what it would overwrite on the host. It returns the problem that would keep it from that.
func (s *Step) addOverwrites(ctx context.Context, v *view.Site, w *view.Workload) []*spec.Problem {
	configurer, ok := v.Drivers[w.Kind].(runtime.Configurer)
	if !ok || w.Step.Action == plan.Update || w.Step.Action == plan.Stop {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, adviceTimeout)
	defer cancel()
	content := w.Spec.Content
	overwrites, err := configurer.Overwrites(ctx, v.Store.ForDriver(content, w.Desired.Facts))
	for _, overwrite := range overwrites {
		lines := overwrittenLines(content, overwrite)
		for i, line := range lines {
			lines[i] = w.Redact(line)
		}
		s.Explain([]renderers.Change{{Summary: overwrite.Summary, Lines: lines}})
	}
	if err == nil {
		return nil
	}
	text := w.Redact(strings.TrimPrefix(err.Error(), runtime.ErrRefused.Error()+": "))
	if errors.Is(err, runtime.ErrRefused) && s.After != "" { // the step before it may clear the way
		s.Notes = append(s.Notes, "for now, "+text)
		return nil
	}
	return []*spec.Problem{{Pos: content.Pos, Message: w.Name + ": " + text}}
}

// overwrittenLines compares as between two revisions, so that the same things are kept secret.
func overwrittenLines(content *renderers.Workload, overwrite runtime.Overwrite) []string {
	if overwrite.Private {
		return []string{"  (not shown: it may hold a secret)"}
	}
	shown := content.Shown()
	for _, file := range shown.Files {
		if file.Path != overwrite.Path {
			continue
		}
		before, after := *shown, *shown
		after.Files = []spec.File{file}
		file.Content = overwrite.Content
		before.Files, before.Inputs = []spec.File{file}, nil
		if changes := renderers.Compare(&before, &after); len(changes) > 0 {
			return changes[0].Lines
		}
	}
	return nil
}
