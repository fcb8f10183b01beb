package variables

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"refit/renderers/internal/jinja"
	"refit/spec"
)

// cycleError is for variables that use each other.
type cycleError struct {
	problem *spec.Problem
	names   []string
}

func (e *cycleError) Error() string { return e.problem.Error() }
func (e *cycleError) Unwrap() error { return e.problem }

func newCycleError(names []string, pos spec.Pos) error {
	return &cycleError{names: slices.Clone(names), problem: &spec.Problem{Pos: pos, Message: fmt.Sprintf(
		"variables use each other: %s -> %s; give one of them another name or a plain value", strings.Join(names, " -> "), names[0])}}
}

// valueOfAny is valueOf, also for a variable that reads its own name through hostvars. That is no
// cycle in Ansible, where hostvars lacks a play's variables, so hostvars then hides this definition.
func (v *view) valueOfAny(written *spec.Var) (jinja.Value, error) {
	value, err := v.valueOf(written)
	cycle, ok := errors.AsType[*cycleError](err)
	if !ok || !v.isOwn() || slices.Contains(v.scope.hidden, written) ||
		!slices.ContainsFunc(cycle.names, func(name string) bool { return strings.HasSuffix(name, "]."+written.Name) }) {
		return value, err
	}
	again := v.apart()
	again.scope.hidden = append(slices.Clip(v.scope.hidden), written)
	value, err = again.valueOf(written)
	if inner, ok := errors.AsType[*jinja.Error](err); ok && inner.Undefined {
		return nil, &locatedError{cycle.problem, err} // it has nothing else to give, so the cycle is the cause to name
	}
	return value, err
}
