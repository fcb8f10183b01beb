package builtin

import (
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

// These belong to Kolla's role nova-cell.
var kollaNovaFilters = table{
	"extract_cell(cell_name)":                extractCell,
	"nova_az_host_map(compute_hosts)":        nodesByZone,
	"nova_aggregate_host_map(compute_hosts)": nodesByAggregate,

	"get_expected_ironic_compute_services(multi_compute_conf, nova_cell_compute_ironic_group)": ironicServices,
}

// cellRow is a row of nova-manage's table of cells. The default cell has no name.
var (
	cellRow     = lazy.MustCompile(`^\| +([^ ]*) +\| +([-0-9a-f]+) +` + strings.Repeat(`\| +([^ ]+) +`, 3) + `\|\n?$`)
	cellColumns = []string{"cell_name", "cell_uuid", "cell_message_queue", "cell_database", "cell_disabled"}
)

func extractCell(c *call) value {
	var cell value
	for _, line := range py.Iterate(c.Weigh(c.member(c.in, "stdout_lines"))) {
		row := cellRow.FindStringSubmatch(py.AsString(c.Weigh(line)))
		if row == nil || !c.Equal(row[1], c.get("cell_name")) {
			continue
		}
		if cell != nil {
			panic(c.errorf("the cell is listed twice; delete one with nova-manage"))
		}
		columns := py.Strings(row[1:]).Items()
		if row[1] == "" {
			columns[0] = nil
		}
		cell = dictOf(cellColumns, columns...)
	}
	return cell
}

func nodesByZone(c *call) value {
	return c.nodesBy("nova_compute_availability_zone", func(zone value) []value { return []value{zone} })
}

func nodesByAggregate(c *call) value { return c.nodesBy("nova_compute_aggregates", py.Iterate) }

// nodesBy lists the node names of hosts under each key that a variable of theirs gives.
func (c *call) nodesBy(variable string, keys func(value) []value) value {
	nodes := py.NewDict()
	for _, name := range py.Iterate(c.get("compute_hosts")) {
		host := c.member(c.in, name)
		setting := c.Weigh(c.field(host, variable))
		if !py.Truth(setting) {
			continue
		}
		for _, key := range keys(setting) {
			list, known := nodes.Get(key)
			if !known {
				list = py.NewList()
				nodes.Set(key, list)
			}
			py.AsList(list).Append(c.member(c.member(host, "ansible_facts"), "nodename"))
		}
	}
	return nodes
}

func ironicServices(c *call) value {
	classic, multi := c.Weigh(c.member(c.in, "classic")), c.Weigh(c.member(c.in, "multi"))
	settings, names := c.get("multi_compute_conf"), py.NewList()
	if py.Len(settings) == 0 {
		for _, host := range py.Iterate(classic) {
			names.Append(c.Str(host) + "-ironic")
		}
		return names
	}
	prefix := c.text("nova_cell_compute_ironic_group", "") + "-"
	for _, groups := range py.Iterate(multi) {
		for _, group := range mapItems(py.Iterate(c.Weigh(groups)), py.AsString) {
			parts := strings.Split(group, prefix)
			if len(parts) == 1 {
				continue
			}
			number, isNumber := parseInt(parts[1], 10)
			setting, found := c.Item(settings, number-1)
			if !isNumber || !found {
				panic(c.errorf("nova_multi_compute_ironic_config has no entry for the group %.60q", group))
			}
			names.Append(c.ironicHost(setting) + "-ironic")
		}
	}
	return names
}

func (c *call) ironicHost(setting value) string {
	if custom := c.field(setting, "custom_host"); py.Truth(custom) {
		return c.Str(custom)
	}
	part := func(key string) string {
		if v, ok := c.Item(setting, key); ok {
			return c.Str(v)
		}
		return "default"
	}
	return part("conductor_group") + "-" + part("shard_key")
}
