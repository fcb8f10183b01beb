package variables

import (
	"cmp"
	"strings"

	"refit/internal/budget"
	"refit/internal/lazy"
	"refit/spec"
)

// notFact matches what starts like a fact and is none: how Ansible connects, and what it knows of its own run.
var notFact = lazy.MustCompile(`^ansible_(?:(?:host|port|user|password|connection|timeout|pipelining|private_key_file|managed|` +
	`become|check_mode|diff_mode|forks|verbosity|version|limit|config_file|search_path|run_tags|skip_tags|loop|loop_var|index_var)$|` +
	`(?:become|ssh|shell|winrm|play|playbook|role|parent_role|dependent_role|collection|inventory|group)_|.*_interpreter$)`)

func mayBeFact(name string) bool {
	return strings.HasPrefix(name, "ansible_") && (!notFact.MatchString(name) || strings.HasPrefix(name, "ansible_ssh_host_key_"))
}

// facts pays for a host's file once in each render.
func (v *view) facts() (spec.Vars, error) {
	site := v.scope.site
	if err := site.files.Budget.Err(); err != nil {
		return nil, err
	}
	facts, err := v.host.Facts()
	if _, paid := site.paidFacts.LoadOrStore(v.host, true); !paid {
		err = cmp.Or(err, site.files.Budget.Spend(budget.ScannedByte, facts.Size))
	}
	return facts.Vars, err
}

// fact returns nil if the host has none of that name. Its file is read only for a name that could be in it.
func (v *view) fact(name string) (*spec.Var, error) {
	if v.host.Facts == nil || !mayBeFact(name) {
		return nil, nil
	}
	facts, err := v.facts()
	return facts[name], err
}

// factNames has only ansible_facts for a file that cannot be read. Asking for that tells why.
func (v *view) factNames() (names []string) {
	if v.host.Facts == nil {
		return nil
	}
	facts, _ := v.facts()
	for name := range facts {
		if mayBeFact(name) {
			names = append(names, name)
		}
	}
	return append(names, "ansible_facts")
}
