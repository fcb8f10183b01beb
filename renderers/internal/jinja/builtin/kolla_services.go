package builtin

import (
	"cmp"
	"slices"
	"strings"

	"refit/renderers/internal/jinja/py"
)

// These read the dicts in which Kolla's roles describe their containers.
var kollaServiceFilters = table{
	"service_enabled()":                    func(c *call) value { return c.serviceEnabled(c.in) },
	"service_mapped_to_host()":             func(c *call) value { return c.serviceMapped(c.in) },
	"service_enabled_and_mapped_to_host()": func(c *call) value { return c.serviceRuns(c.in) },

	"select_services_enabled_and_mapped_to_host()": selectServices,
	"extract_haproxy_services()":                   haproxyServices,
	"namespace_haproxy_for_cell(cell_name)":        namespaceHAProxy,
	"customise_fluentd(customised_paths)":          customiseFluentd,
	"database_shards_info()":                       databaseShards,
}

// field is dict.get(key), for what must be a dict.
func (c *call) field(dict value, key string) value {
	if !py.IsDict(dict) {
		panic(py.Expected("a dict", dict))
	}
	return c.declared(dict, key)
}

func (c *call) isTrue(v value) bool { return py.Truth(Filter("bool").Apply(c.Env, v, py.Args{})) }

func (c *call) serviceLacks(service value, what string) *py.Error {
	name, _ := c.field(service, "container_name").(string)
	return c.errorf("the service %.60q needs %s", name, what)
}

func (c *call) serviceEnabled(service value) bool {
	enabled := c.field(service, "enabled")
	if enabled == nil {
		panic(c.serviceLacks(service, "the key enabled"))
	}
	return c.isTrue(enabled)
}

func (c *call) serviceMapped(service value) bool {
	if mapped := c.field(service, "host_in_groups"); mapped != nil {
		return c.isTrue(mapped)
	}
	group := c.field(service, "group")
	if group == nil {
		panic(c.serviceLacks(service, "the key group or host_in_groups"))
	}
	return c.Contains(c.declared(c.Vars, "group_names"), group) || c.Equal(group, "all")
}

func (c *call) serviceRuns(service value) bool {
	return c.serviceEnabled(service) && c.serviceMapped(service)
}

func selectServices(c *call) value {
	selected := py.NewDict()
	for name, service := range py.AsDict(c.in).All() {
		if c.serviceRuns(service) {
			selected.Set(name, service)
		}
	}
	return selected
}

func haproxyServices(c *call) value {
	all := py.NewDict()
	for _, service := range py.AsDict(c.in).All() {
		if !c.serviceEnabled(service) || !py.Truth(c.field(service, "haproxy")) {
			continue
		}
		for name, frontend := range py.AsDict(c.Weigh(c.field(service, "haproxy"))).All() {
			if _, taken := all.Get(name); taken {
				panic(c.errorf("two services have %.60q under haproxy; rename one", c.Str(name)))
			}
			all.Set(name, frontend)
		}
	}
	return all
}

func namespaceHAProxy(c *call) value {
	renamed := func(dict value) *py.Dict {
		out := py.NewDict()
		for name, v := range py.AsDict(c.Weigh(dict)).All() {
			if c.flag("cell_name") {
				name = c.Weigh(c.Str(name) + "_" + c.Str(c.get("cell_name")))
			}
			out.Set(name, v)
		}
		return out
	}
	services := renamed(c.in)
	for name, service := range services.All() {
		if haproxy := c.field(service, "haproxy"); py.Truth(haproxy) {
			changed := py.AsDict(c.Weigh(service)).Clone()
			changed.Set("haproxy", renamed(haproxy))
			services.Set(name, changed)
		}
	}
	return services
}

// customiseFluentd lets the operator's x.conf take the place of Kolla's x.conf.j2.
func customiseFluentd(c *call) value {
	paths, replaced := mapItems(py.Iterate(c.get("customised_paths")), py.AsString), map[string]bool{}
	for _, path := range paths {
		replaced[baseName(path)] = true
	}
	for _, path := range mapItems(c.items(), py.AsString) {
		if !replaced[strings.TrimSuffix(baseName(path), extension(path))] {
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(cmp.Compare(baseName(a), baseName(b)), cmp.Compare(a, b)) })
	paths = slices.Compact(paths)
	for i := 1; i < len(paths); i++ {
		if baseName(paths[i-1]) == baseName(paths[i]) {
			panic(c.errorf("two paths end in %.60q, and their order changes from run to run; rename one", baseName(paths[i])))
		}
	}
	return py.Strings(paths)
}

// databaseShards takes a shard's users from the first of its hosts.
func databaseShards(c *call) value {
	shards, users := py.NewDict(), py.NewList()
	for _, name := range c.items() {
		host := c.kollaHost(name)
		id := c.Str(host.need("mariadb_shard_id"))
		if shard, known := shards.Get(id); known {
			py.AsList(c.field(shard, "hosts")).Append(name)
			continue
		}
		shards.Set(id, dictOf([]string{"hosts"}, py.NewList(name)))
		addUser := func(prefix string, password value) {
			users.Append(dictOf([]string{"password", "user", "shard_id"}, password, c.Str(host.need(prefix))+id, id))
		}
		addUser("mariadb_shard_root_user_prefix", host.need("database_password"))
		if c.isTrue(host.need("enable_mariabackup")) {
			addUser("mariadb_shard_backup_user_prefix", host.get("mariadb_backup_database_password"))
		}
	}
	return dictOf([]string{"shards", "users"}, shards, users)
}

func dictOf(keys []string, values ...value) *py.Dict {
	dict := py.NewDict()
	for i, key := range keys {
		dict.Set(key, values[i])
	}
	return dict
}
