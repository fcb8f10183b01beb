//go:build linux

package bridge

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/godbus/dbus/v5"
)

// written makes a profile of words such as ipv4.method="auto".
func written(t *testing.T, words ...string) profile {
	t.Helper()
	var sections []section
	byName := map[string]int{}
	for _, word := range words {
		place, value, _ := strings.Cut(word, "=")
		name, key, _ := strings.Cut(place, ".")
		if _, found := byName[name]; !found {
			byName[name], sections = len(sections), append(sections, section{Name: name})
		}
		sections[byName[name]].Settings = append(sections[byName[name]].Settings, setting{key, value})
	}
	p, err := parseProfile(sections)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func wired(t *testing.T, uuid string, words ...string) profile {
	t.Helper()
	return written(t, append([]string{`connection.uuid="` + uuid + `"`, `connection.type="802-3-ethernet"`}, words...)...)
}

func TestAProfileIsStoredAsItWas(t *testing.T) {
	p := profile{}
	p.set("connection", "id", "Büro \"2\"\t\\ ☃")
	p.set("connection", "permissions", []string{})
	p.set("bond", "options", map[string]string{"mode": "802.3ad"})
	p.set(nmEthernet, "mac-address", []byte{2, 0, 0, 0, 0, 5})
	p.set(nmEthernet, "s390-options", map[string]string{})
	p.set("ipv4", "dns", []uint32{16777226})
	p.set("ipv4", "route-metric", int64(-1))
	p.set("ipv4", "address-data", []map[string]dbus.Variant{})
	p.set("ipv4", "route-data", []map[string]dbus.Variant{{"dest": dbus.MakeVariant("10.70.0.0"), "prefix": dbus.MakeVariant(uint32(24)), "onlink": dbus.MakeVariant(true)}})
	p.set("ipv6", "dns", [][]byte{make([]byte, 16)})
	if again, err := parseProfile(p.sections()); err != nil || !reflect.DeepEqual(again, p) {
		t.Errorf("got %v, %v; want %v", again, err, p)
	}
}

func TestThePortsOwnProfileIsFound(t *testing.T) {
	const named = `connection.interface-name="eth0"`
	all := profiles{
		"/1": wired(t, "low", named),
		"/2": wired(t, "high", `802-3-ethernet.mac-address=@ay [2, 0, 0, 0, 0, 5]`, "connection.autoconnect-priority=5"),
		"/3": wired(t, "manual", named, "connection.autoconnect=false", "connection.autoconnect-priority=9"),
		"/4": wired(t, "other", `connection.interface-name="eth1"`, "connection.autoconnect-priority=9"),
		"/5": wired(t, "secret", `802-1x.identity="me"`),
		"/6": written(t, `connection.uuid="radio"`, `connection.type="802-11-wireless"`),
		"/7": wired(t, "", named).standIn("low", "br0", "eth0"),
		"/8": wired(t, "", named).standIn("deleted", "br1", "eth0"),
	}
	for active, want := range map[string]string{
		"": "high", "manual": "manual", all["/7"].uuid(): "low",
		"secret": "802.1X", "radio": "type 802-11-wireless", all["/8"].uuid(): "has been deleted",
	} {
		config, err := all.configOf("eth0", &link{MAC: "02:00:00:00:00:05"}, nmDevice{active: active})
		if err == nil && config.Source != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("with %q active: got %+v, %v; want %s", active, config, err, want)
		}
	}
}

func TestTheBridgesProfileTakesThePortsIPConfigAndIdentity(t *testing.T) {
	all := profiles{
		"/1": written(t, `connection.uuid="bond"`, `connection.type="bond"`, `connection.zone="home"`, `bond.options={"mode": "802.3ad"}`,
			`ipv4.method="auto"`, "ipv4.route-metric=@x 50", `ipv6.method="ignore"`),
		"/2": wired(t, "member", `connection.interface-name="eth0"`, `connection.master="bond"`, `connection.controller="bond"`),
	}
	config, err := all.configOf("bond0", &link{}, nmDevice{active: "bond"})
	if err != nil {
		t.Fatal(err)
	}
	config.Identity = identity{ClientID: "01aabb", Metric4: 300}
	told := &delegation{Lender: "bond0", Ports: map[string]portConfig{"bond0": *config}, Addresses: []netip.Prefix{netip.MustParsePrefix("fd00::9/64")}}
	made := map[string]profile{}
	for _, p := range told.profiles("br0") {
		made[p.link()] = p
	}
	for place, want := range map[string]string{
		"br0 connection zone": `"home"`, "br0 ipv4 method": `"auto"`, "br0 ipv4 dhcp-client-id": `"01:aa:bb"`, "br0 ipv4 route-metric": "@x 50",
		"br0 ipv6 method": `"manual"`, "br0 ipv6 address-data": `[{"address": <"fd00::9">, "prefix": <@u 64>}]`, "br0 bond options": "",
		"bond0 connection master": `"br0"`, "bond0 bond options": `{"mode": "802.3ad"}`, "bond0 ipv4 method": "", "bond0 connection zone": "",
		"eth0 connection master": `"bond0"`, "eth0 connection controller": "",
	} {
		got, words := "", strings.Fields(place)
		if value, found := made[words[0]][words[1]][words[2]]; found {
			got = value.String()
		}
		if got != want {
			t.Errorf("%s is %s, want %s", place, got, want)
		}
	}
}

func TestAMembersProfileIsStoredBeforeItsBonds(t *testing.T) {
	member := wired(t, "member", `connection.interface-name="eth0"`)
	told := &delegation{Ports: map[string]portConfig{"bond0": {Members: [][]section{member.sections()}}}}
	var links []string
	for _, p := range told.profiles("br0") {
		links = append(links, p.link())
	}
	if got, want := strings.Join(links, " "), "br0 eth0 bond0"; got != want {
		t.Errorf("the order is %s, want %s", got, want)
	}
}

func TestAVLANsProfileNamesItsParentAsALink(t *testing.T) {
	all := profiles{"/1": written(t, `connection.uuid="office"`, `connection.type="vlan"`, `vlan.parent="6c3cbd4e-21b0-4d0c-8f33-0d1c4a1b7e55"`)}
	config, err := all.configOf("office", &link{Parent: "bond0"}, nmDevice{active: "office"})
	if err != nil {
		t.Fatal(err)
	}
	told := &delegation{Ports: map[string]portConfig{"office": *config}}
	if parent := told.profiles("br20")[1].text("vlan", "parent"); parent != "bond0" {
		t.Errorf("the parent is %s", parent)
	}
}
