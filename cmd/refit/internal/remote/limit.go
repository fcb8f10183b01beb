package remote

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"refit/internal/suggest"
	"refit/spec"
)

// Limit keeps the logins that the patterns name, in the directory's order. Each is a host or a group, which a ! before it leaves out.
func Limit(logins []spec.Login, groups, patterns []string) ([]spec.Login, error) {
	known := append([]string{"all"}, groups...)
	for _, login := range logins {
		known = append(known, login.Host)
	}
	var taken, left []string
	for _, pattern := range patterns {
		name, negated := strings.CutPrefix(strings.TrimSpace(pattern), "!")
		switch {
		case !slices.Contains(known, name):
			return nil, fmt.Errorf("--limit names %q, which is no host or group; %s", name, suggest.Hint(name, known, "write names from the directory, with commas between them"))
		case negated:
			left = append(left, name)
		default:
			taken = append(taken, name)
		}
	}
	logins = slices.DeleteFunc(slices.Clone(logins), func(login spec.Login) bool {
		names := func(name string) bool {
			return name == "all" || name == login.Host || slices.Contains(login.Groups, name)
		}
		return taken != nil && !slices.ContainsFunc(taken, names) || slices.ContainsFunc(left, names)
	})
	if len(logins) == 0 {
		return nil, errors.New("--limit leaves no host; name one, or a group that has some")
	}
	return logins, nil
}
