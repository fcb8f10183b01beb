package py

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a template that cannot be rendered. Its message never quotes a
// variable's value, which may be a secret.
type Error struct {
	File         string
	Line, Column int
	Message      string
	Undefined    bool // the template used an undefined value

	cause error
}

func (e *Error) Error() string {
	if e.File == "" {
		return e.Message
	}
	if e.Line == 0 {
		return e.File + ": " + e.Message
	}
	return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Message)
}

// Unwrap returns the error of a Mapping or a loader that led to this one.
func (e *Error) Unwrap() error { return e.cause }

// Errorf returns an Error for panic to carry to the nearest Try.
func Errorf(format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Message: err.Error(), cause: errors.Unwrap(err)}
}

// Try runs f and returns the Error that it raised. A bug is reported the same
// way, because one template must not take the agent down.
func Try(f func()) (err *Error) {
	defer func() {
		switch raised := recover().(type) {
		case nil:
		case *Error:
			err = raised
		default:
			err = Errorf("internal error, please report it: %v", raised)
		}
	}()
	f()
	return nil
}

// Disputed is the error for what Ansible's releases do not agree on.
func Disputed(what, advice string) *Error {
	return Errorf("%s differs between Ansible releases; %s", what, advice)
}

// Suggest returns "; did you mean ...?" if a candidate is close to name.
func Suggest(name string, candidates []string) string {
	const longestName = 100
	if len(name) > longestName {
		return ""
	}
	best, bestDistance := "", min(len(name)/3+1, 3)+1
	for _, candidate := range candidates {
		if candidate == name || len(candidate) > longestName {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if distance < len(name) && (distance < bestDistance || distance == bestDistance && candidate < best) {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

// Undefined stands for something missing. It can be stored, passed on and
// tested with "is defined"; any other use raises its error.
type Undefined struct {
	// Explain is called only on failure, as suggestions are slow to find.
	Explain func() string
	// Blank marks an inline if without else, which is false and prints nothing.
	Blank bool

	cause error
	// refused marks what Ansible has a value for, so that it cannot pass for missing.
	refused bool
}

// Refusal says why a variable of Ansible's has no value here. The variable may be passed on, as to a default
// that is not needed. Any use of it is an error, even a test whether it is defined.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse returns the Refusal for a name.
func Refuse(name, why string) Refusal {
	return Refusal(name + " " + why + "; take it out of the template, or define it under vars")
}

// Refused returns what stands for a variable that failed with err, which has a Refusal among its causes.
func Refused(err error) *Undefined { return &Undefined{Explain: err.Error, cause: err, refused: true} }

// Missing returns an Undefined with a fixed explanation.
func Missing(format string, args ...any) *Undefined {
	return &Undefined{Explain: func() string { return fmt.Sprintf(format, args...) }}
}

// Err returns the error for using u.
func (u *Undefined) Err() *Error {
	return &Error{Message: u.Explain(), Undefined: !u.refused, cause: u.cause}
}

// IsUndefined reports whether v is an Undefined.
func IsUndefined(v Value) bool {
	_, ok := v.(*Undefined)
	return ok
}

// IsMissing is IsUndefined for the answer that a template gets. It raises for what is refused.
func IsMissing(v Value) bool {
	u, ok := v.(*Undefined)
	if ok && u.refused {
		panic(u.Err())
	}
	return ok
}

// Defined returns v, or raises if it is undefined.
func Defined(v Value) Value {
	if u, ok := v.(*Undefined); ok {
		panic(u.Err())
	}
	return v
}

// Expected is the error for a value of the wrong type.
func Expected(want string, got Value) *Error {
	return Errorf("expected %s, got %s", want, Describe(Defined(got)))
}
