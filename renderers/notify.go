package renderers

import (
	"fmt"
	"slices"

	"refit/renderers/internal/variables"
	"refit/spec"
)

// Notify says who is told of events.
type Notify struct {
	// Targets leaves out those whose secrets could not be had.
	Targets []NotifyTarget
	// Secrets is nil unless a target uses any. Sealed is set if there was no key for them.
	Secrets *Secrets
	Sealed  bool

	pos spec.Pos
}

// NotifyTarget is a target with the real values of its secrets.
type NotifyTarget struct {
	spec.NotifyTarget
	// Secret is set if it has any, so that nothing which may quote it is shown.
	Secret bool
}

func newNotify(loaded spec.Notify) Notify {
	n := Notify{pos: loaded.Pos}
	for _, target := range loaded.Targets {
		n.Targets = append(n.Targets, NotifyTarget{NotifyTarget: target})
	}
	if scope, ok := loaded.Scope.(*variables.Scope); ok {
		n.Secrets = secretsOf(scope)
	}
	return n
}

func (n Notify) has(target NotifyTarget) bool {
	return slices.ContainsFunc(n.Targets, func(t NotifyTarget) bool { return t.URL == target.URL && slices.Equal(t.Command, target.Command) })
}

// unsealNotify takes the targets of the second render. A secret that fails is only a warning, so that it holds up no change.
func (site *Site) unsealNotify(real Notify) {
	site.Notify.Secrets.Remedy = real.Secrets.remedy()
	shown, hasKey := site.Notify, real.Secrets.remedy() == ""
	warn := func(pos spec.Pos, format string, args ...any) {
		site.Warnings = append(site.Warnings, &spec.Problem{Pos: pos, Message: fmt.Sprintf(format, args...)})
	}
	site.Notify.Targets, site.Notify.Sealed = nil, !hasKey
	for _, target := range real.Targets {
		target.Secret = !shown.has(target)
		if target.Secret && target.Command != nil {
			warn(target.Pos, "every user of the host can read the secret in this command; have the program read it from a file")
		}
		if !target.Secret || hasKey && target.Check() == nil {
			site.Notify.Targets = append(site.Notify.Targets, target)
		}
	}
	if hasKey && len(site.Notify.Targets) < len(shown.Targets) {
		warn(shown.pos, "a notify target gets nothing, as the key does not open its secret or that gives no HTTP address; check %s with `refit secret decrypt` or `sops decrypt`", shown.Secrets.Names())
	}
}

// checkNotify drops the targets that are wrong, and returns why.
func (site *Site) checkNotify() (problems []error) {
	site.Notify.Targets = slices.DeleteFunc(site.Notify.Targets, func(target NotifyTarget) bool {
		problem := target.Check()
		if problem != nil {
			problems = append(problems, problem)
		}
		return problem != nil
	})
	return problems
}
