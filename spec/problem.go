package spec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"

	"refit/internal/budget"
)

// Problems flattens errors into one list, sorted by place, in which a fault that several workloads
// share appears once. Nil errors are skipped.
func Problems(errs ...error) []*Problem {
	var problems []*Problem
	for _, err := range errs {
		var list *multierror.Error
		var problem *Problem
		switch {
		case errors.As(err, &list):
			problems = append(problems, Problems(list.Errors...)...)
		case errors.As(err, &problem):
			problems = append(problems, problem)
		case err != nil:
			problems = append(problems, &Problem{Pos: Pos{File: mainFile}, Message: err.Error()})
		}
	}
	return Sorted(problems)
}

// Sorted orders problems by place, each once.
func Sorted(problems []*Problem) []*Problem {
	sorted := slices.SortedFunc(slices.Values(problems), func(a, b *Problem) int {
		return cmp.Or(
			cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(sorted, func(a, b *Problem) bool { return *a == *b })
}

// report collects what is wrong, so that one run can tell all of it.
type report struct {
	problems, warnings []*Problem
	// budget is that of the whole directory.
	budget *budget.Budget
}

func (r *report) fail(pos Pos, format string, args ...any) {
	if message := fmt.Sprintf(format, args...); r.affordProblem(message) {
		r.problems = append(r.problems, &Problem{Pos: pos, Message: message})
	}
}

func (r *report) warn(pos Pos, format string, args ...any) {
	if message := fmt.Sprintf(format, args...); r.affordProblem(message) {
		r.warnings = append(r.warnings, &Problem{Pos: pos, Message: message})
	}
}

// warnWithoutFleet is warn for what only a fleet obeys.
func (r *report) warnWithoutFleet(pos Pos, message string) {
	if r.affordProblem(message) {
		r.warnings = append(r.warnings, &Problem{Pos: pos, Message: message, WithoutFleet: true})
	}
}

// failWith records err at pos, unless it knows a place of its own.
func (r *report) failWith(pos Pos, err error) {
	if problem, ok := errors.AsType[*Problem](err); ok {
		r.problems = append(r.problems, problem)
		return
	}
	r.fail(pos, "%v", err)
}

func (r *report) err() error {
	var list *multierror.Error
	for _, problem := range Sorted(r.problems) {
		list = multierror.Append(list, problem)
	}
	return list.ErrorOrNil()
}
