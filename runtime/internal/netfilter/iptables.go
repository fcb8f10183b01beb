package netfilter

import (
	"cmp"
	"strings"

	"github.com/mattn/go-shellwords"
)

// ParseIptables reads what `iptables -S` prints.
func ParseIptables(listing string) Table {
	t := Table{Chains: map[string][]Rule{}}
	for line := range strings.Lines(listing) {
		words, _ := shellwords.Parse(line) // iptables quotes what needs it
		switch {
		case len(words) == 2 && words[0] == "-N":
			t.Chains[words[1]] = nil
		case len(words) == 3 && words[0] == "-P" && words[1] == "FORWARD":
			t.Hooks = []Hook{{words[1], words[2] == "DROP"}}
		case len(words) > 2 && words[0] == "-A":
			t.Chains[words[1]] = append(t.Chains[words[1]], ParseIptablesRule(words[2:]))
		}
	}
	return t
}

var (
	iptablesFields = map[string]Field{
		"-i": In, "-o": Out, "-s": Source, "-d": Destination, "--ctstate": State, "--state": State,
		"--physdev-in": Port, "--physdev-out": Port, "--physdev-is-bridged": Bridged,
	}
	iptablesVerdicts = map[string]verdict{"ACCEPT": accept, "DROP": drop, "REJECT": drop, "RETURN": leave}
)

// ParseIptablesRule reads the words that follow a chain's name.
func ParseIptablesRule(words []string) Rule {
	var r Rule
	for i := 0; i < len(words); i++ {
		option, value := words[i], ""
		if i+1 < len(words) {
			value = words[i+1]
		}
		switch {
		case option == "--comment":
			r.Comment = value
			i++
		case option == "-j": // a target such as LOG counts as an empty chain
			r.verdict, r.target = cmp.Or(iptablesVerdicts[value], jump), value
		case option == "-g":
			r.verdict, r.target = goTo, value
		case option != "-m" && strings.HasPrefix(option, "-") && r.target == "": // else the option is the target's
			field := iptablesFields[option]
			r.conditions = append(r.conditions, condition{field, i > 0 && words[i-1] == "!", iptablesValues(field, value)})
		}
	}
	return r
}

func iptablesValues(field Field, value string) []string {
	switch start, wildcard := strings.CutSuffix(value, "+"); {
	case field == Bridged:
		return []string{Yes}
	case field == State:
		return strings.Split(strings.ToLower(value), ",")
	case wildcard:
		return []string{start + "*"}
	}
	return []string{value}
}
