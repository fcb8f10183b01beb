package netfilter

import (
	"slices"
	"strings"
	"testing"
)

var between = Packet{In: "br0", Out: "br0", Source: "10.0.0.0", State: "new", Family: "ipv4", Bridged: Yes, Port: "rfabc"}

func fate(t Table) string {
	switch dropped, partly := t.Drops(t.Hooks[0], between); {
	case !dropped:
		return "passes"
	case partly:
		return "partly"
	}
	return "dropped"
}

func TestAPacketIsFollowedThroughIptables(t *testing.T) {
	for rules, want := range map[string]string{
		"":                                 "dropped",
		"FORWARD -i br+ -j ACCEPT":         "passes",
		"FORWARD ! -i br0 -j ACCEPT":       "dropped",
		"FORWARD -s 10.0.0.0/8 -j ACCEPT":  "passes",
		"FORWARD -s 10.0.0.7/32 -j ACCEPT": "dropped",
		"FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT":           "dropped",
		"FORWARD -m physdev --physdev-is-bridged -j ACCEPT":                      "passes",
		"FORWARD -m physdev --physdev-in rf+ -j ACCEPT":                          "passes",
		`FORWARD -m comment --comment "-j DROP; it's odd" -j ACCEPT`:             "passes",
		`FORWARD -j LOG --log-prefix "[BLOCK] "|FORWARD -j ACCEPT`:               "passes",
		"FORWARD -j REJECT --reject-with icmp-host-prohibited|FORWARD -j ACCEPT": "dropped",
		"FORWARD -p tcp -m tcp --dport 25 -j DROP|FORWARD -j ACCEPT":             "passes",
		"FORWARD -p icmp -j ACCEPT":                                              "dropped",
		"FORWARD -i br0 -p tcp -m tcp --dport 80 -j ACCEPT":                      "partly",
		"FORWARD -j own|own -j RETURN|own -j DROP|FORWARD -j ACCEPT":             "passes",
		"FORWARD -g own|FORWARD -j ACCEPT":                                       "dropped",
	} {
		listing := "-P INPUT ACCEPT\n-P FORWARD DROP\n-N own\n-A " + strings.ReplaceAll(rules, "|", "\n-A ")
		if got := fate(ParseIptables(listing)); got != want {
			t.Errorf("%s: got %s, want %s", rules, got, want)
		}
	}
}

func TestAPacketIsFollowedThroughNftables(t *testing.T) {
	const in, accept = `{"meta": {"key": "iifname"}}`, `, {"counter": {}}, {"accept": null}`
	match := func(left, op, right string) string {
		return `{"match": {"op": "` + op + `", "left": ` + left + `, "right": ` + right + `}}`
	}
	for statements, want := range map[string]string{
		match(in, "==", `"br*"`) + accept:                                      "passes",
		match(in, "==", `{"set": ["lo", "br0"]}`) + accept:                     "passes",
		match(in, "!=", `"@inside"`) + accept:                                  "dropped",
		match(`{"ct": {"key": "state"}}`, "in", `["new", "related"]`) + accept: "passes",
		match(`{"payload": {"protocol": "ip", "field": "saddr"}}`, "==", `{"prefix": {"addr": "10.0.0.0", "len": 8}}`) + accept: "passes",
		match(in, "==", `"br0"`) + "," + match(`{"payload": {"protocol": "tcp", "field": "dport"}}`, "==", "80") + accept:       "partly",
		`{"limit": {"rate": 1}}` + accept: "dropped",
		`{"vmap": {"key": ` + in + `, "data": {"set": [["lo", {"drop": null}], ["br0", {"accept": null}]]}}}`: "passes",
	} {
		tables, err := ParseNftables(`{"nftables": [{"metainfo": {}}, {"table": {"family": "inet", "name": "own"}},
			{"set": {"name": "inside", "elem": ["br0"]}}, {"chain": {"name": "forward", "hook": "forward", "policy": "drop"}},
			{"rule": {"chain": "forward", "expr": [` + statements + `]}}]}`)
		if err != nil {
			t.Fatal(err)
		}
		if got := fate(tables[0]); got != want {
			t.Errorf("%s: got %s, want %s", statements, got, want)
		}
	}
}

func TestRefitsOwnRulesNameNoLink(t *testing.T) {
	table := ParseIptables("-A INPUT -i br0 -j DROP\n-A FORWARD -i br0 -m comment --comment \"refit:site:br0:abc\" -j ACCEPT\n")
	if got := table.ChainsNaming("br0"); !slices.Equal(got, []string{"INPUT"}) {
		t.Errorf("got %v", got)
	}
}
