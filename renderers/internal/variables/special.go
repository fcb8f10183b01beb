package variables

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"refit/renderers/internal/jinja"
	"refit/renderers/internal/jinja/py"
)

const describesRun = "describes a run of Ansible, and there is none"

// refusedSpecials are Ansible's special variables that refit has no true value for. They are errors
// even under default, where Ansible would not have taken the default.
var refusedSpecials = func() map[string]string {
	reasons := map[string]string{}
	for names, why := range map[string]string{
		"ansible_version ansible_playbook_python ansible_config_file ansible_forks ansible_inventory_sources " +
			"ansible_play_name ansible_search_path ansible_dependent_role_names": describesRun,
		"ansible_connection ansible_shell_executable ansible_pipelining ansible_timeout " +
			"ansible_module_compression": "describes Ansible's connection to the host, and there is none",
		"inventory_dir inventory_file": "is known only for a host from an `inventory`",
	} {
		for name := range strings.FieldsSeq(names) {
			reasons[name] = why
		}
	}
	return reasons
}()

// special gives the rest of Ansible's special variables, or nil for any other name. Keys does not list them.
func (v *view) special(name string) (value jinja.Value, digest string, err error) {
	value = v.hostSpecial(name)
	if value == nil && v.isOwn() {
		value, err = v.playSpecial(name)
	}
	isOfHost := strings.HasPrefix(name, "inventory_") || name == "ansible_version"
	if why := refusedSpecials[name]; value == nil && why != "" && (v.isOwn() || isOfHost) {
		err = py.Refuse(name, why)
	}
	switch value := value.(type) {
	case nil:
		return nil, "", err
	case *jinja.List:
		return value, digestOf(value.Items()), nil
	case string:
		return value, digestOf(value), nil
	}
	return value, "", nil
}

// hostSpecial gives those that hostvars shows too.
func (v *view) hostSpecial(name string) jinja.Value {
	switch name {
	case "inventory_hostname_short":
		short, _, _ := strings.Cut(v.host.Name, ".")
		return short
	case "playbook_dir":
		return cmp.Or(v.scope.context.PlaybookDir, ".")
	case "inventory_file", "inventory_dir":
		if v.host.InventoryFile == "" {
			return nil
		} else if name == "inventory_dir" {
			return path.Dir(v.host.InventoryFile)
		}
		return v.host.InventoryFile
	case "omit":
		return jinja.Omit{}
	case "ansible_check_mode", "ansible_diff_mode":
		return false
	case "ansible_verbosity":
		return int64(0)
	case "ansible_run_tags":
		return textList([]string{"all"})
	case "ansible_skip_tags":
		return textList(nil)
	}
	return nil
}

// playSpecial gives those that only a task has in Ansible. A workload stands for the play.
func (v *view) playSpecial(name string) (jinja.Value, error) {
	s := v.scope
	switch name {
	case "vars":
		return allVars{v}, nil
	case "ansible_host":
		return v.host.Name, nil
	case "ansible_failed_hosts":
		return textList(nil), nil
	case "ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "play_hosts", "ansible_current_hosts":
		s.dependOnScope()
		if s.context.PlacedHosts == nil && s.context.PlacedGroups == nil {
			return nil, py.Refusal(name + " lists the hosts of a workload's placement, which is not known here; write groups.NAME")
		}
		return textList(s.placedHosts()), nil
	case "role_path", "role_name", "ansible_role_name", "role_uuid", "ansible_collection_name":
		return roleSpecial(name, s.rolePaths())
	case "role_names", "ansible_role_names", "ansible_play_role_names":
		var names []string
		for _, folder := range slices.Backward(s.rolePaths()) {
			names = append(names, path.Base(folder))
		}
		return textList(names), nil
	}
	return nil, nil
}

// roleSpecial gives those that are undefined outside a role, in Ansible too.
func roleSpecial(name string, roles []string) (jinja.Value, error) {
	switch {
	case roles == nil:
		return nil, py.Missing("%q is undefined outside a role; name its folder under `roles`, or define the variable under vars", name).Err()
	case name == "role_path":
		return roles[0], nil
	case strings.HasSuffix(name, "role_name"):
		return path.Base(roles[0]), nil
	}
	return nil, py.Refuse(name, describesRun)
}

func (s *Scope) placedHosts() []string {
	all, _ := s.own.builtin("groups")
	hosts := slices.Clone(s.context.PlacedHosts)
	for _, group := range s.context.PlacedGroups {
		if members, ok := all.(*jinja.Dict).Get(group); ok {
			for _, host := range members.(*jinja.List).Items() {
				hosts = append(hosts, host.(string))
			}
		}
	}
	s.pay(len(hosts))
	return firstOfEach(hosts)
}

func firstOfEach(names []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		again := seen[name]
		seen[name] = true
		return again
	})
}

// allVars is the variable vars.
type allVars struct{ *view }

// Keys implements jinja.Mapping.
func (a allVars) Keys() []string { return a.Names() }
