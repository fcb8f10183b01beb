package spec

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"refit/internal/lazy"
)

const (
	maxPatternHosts = 100_000
	maxPatternBytes = 255
	rangeLetters    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var (
	// An IPv6 address takes a port only in brackets.
	bracketsAndPort = lazy.MustCompile(`^\[([\pL\d_.-]+|.*:.*:.*)\]:(\d{1,9})$`)
	nameAndPort     = lazy.MustCompile(`^((?:[\pL\d_.-]|\[\w+:[\w:]+\])+):(\d{1,9})$`)
	hostRange       = lazy.MustCompile(`^([^\[]*)\[(\d{0,9}|[a-zA-Z]):(\d{1,9}|[a-zA-Z])(?::([1-9]\d{0,8}))?\](.*)$`)
)

// expandHostPattern reads a host of an inventory, which may have ranges and a port. Without one, port is 0.
func expandHostPattern(pattern string) (names []string, port int, err error) {
	if pattern == "" || len(pattern) > maxPatternBytes {
		return nil, 0, fmt.Errorf("a host's name has 1 to %d characters; correct this one", maxPatternBytes)
	}
	for _, form := range []*lazy.Regexp{bracketsAndPort, nameAndPort} {
		if match := form.FindStringSubmatch(pattern); match != nil {
			pattern = match[1]
			port, _ = strconv.Atoi(match[2]) // it is a few digits
		}
	}
	if names, err = expandRanges(pattern); err != nil {
		return nil, 0, fmt.Errorf("host %q: %w", pattern, err)
	}
	return names, port, nil
}

func expandRanges(pattern string) (names []string, err error) {
	if !strings.Contains(pattern, "[") {
		return []string{pattern}, nil
	}
	match := hostRange.FindStringSubmatch(pattern)
	if match == nil {
		return nil, errors.New("this is no range; write one such as [01:10], [a:f] or [0:10:2]")
	}
	first, last, spell, err := rangeBounds(cmp.Or(match[2], "0"), match[3])
	if err != nil {
		return nil, err
	}
	tails, err := expandRanges(match[5])
	if err != nil {
		return nil, err
	}
	step, _ := strconv.Atoi(cmp.Or(match[4], "1")) // it is a few digits
	if count := (last-first)/step + 1; count > maxPatternHosts/len(tails) {
		return nil, fmt.Errorf("it stands for more than %d hosts; narrow the range", maxPatternHosts)
	}
	for i := first; i <= last; i += step {
		for _, tail := range tails {
			names = append(names, match[1]+spell(i)+tail)
		}
	}
	return names, nil
}

func rangeBounds(from, to string) (first, last int, spell func(int) string, err error) {
	first, last = strings.Index(rangeLetters, from), strings.Index(rangeLetters, to)
	spell = func(i int) string { return rangeLetters[i : i+1] }
	if (first < 0) != (last < 0) {
		return 0, 0, nil, errors.New("a range mixes a letter and a number; write two of a kind")
	}
	if first < 0 {
		width := 0
		if from[0] == '0' && len(from) > 1 {
			if width = len(from); width != len(to) {
				return 0, 0, nil, errors.New("the ends of a range with leading zeros differ in length; write one such as [001:100]")
			}
		}
		first, _ = strconv.Atoi(from) // each is a few digits
		last, _ = strconv.Atoi(to)
		spell = func(i int) string { return fmt.Sprintf("%0*d", width, i) }
	}
	if first > last {
		return 0, 0, nil, errors.New("a range ends before it begins; swap its ends")
	}
	return first, last, spell, nil
}
