package operations

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestFactsAreAnsibles(t *testing.T) {
	host, dir := lab.NewBareHost(t), t.TempDir()
	host.Sh(`
hostname node1
printf '127.0.0.1 localhost\n127.0.1.1 node1.lab.example node1\n' > /etc/hosts
ip link add up-0 mtu 1400 type veth peer name guest0
ip link add br0 type bridge
for link in up-0 guest0; do ip link set $link addrgenmode none up; done
ip address add 192.0.2.10/24 broadcast + dev up-0
ip address add 192.0.2.11/24 dev up-0
ip address add 192.0.2.12/24 dev up-0 label up-0:vip
ip address add 198.51.100.1/32 dev up-0
ip address add 203.0.113.1/28 dev br0 label br0:1
ip address add 10.9.0.1 peer 10.9.0.2/30 dev br0
ip address add 2001:db8::10/64 dev up-0 nodad
ip address add fe80::10/64 dev up-0 nodad
ip route add default via 192.0.2.1
ip route add default via 2001:db8::1`)
	host.Run("env", "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+dir, "ANSIBLE_REMOTE_TEMP="+dir, "ANSIBLE_PIPELINING=1", "ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3",
		"ansible", "-i", "node1,", "-c", "local", "-m", "setup", "-a", "gather_subset=!all,!min,platform,distribution,network,hardware", "--tree", dir, "node1")
	var theirs struct {
		Facts map[string]any `json:"ansible_facts"`
	}
	result, err := os.ReadFile(filepath.Join(dir, "node1"))
	must(t, err)
	must(t, json.Unmarshal(result, &theirs))
	var ours map[string]any
	must(t, json.Unmarshal([]byte(host.Run(rig.Binary, "facts")), &ours))

	for name := range strings.FieldsSeq("hostname fqdn domain architecture distribution os_family kernel processor_vcpus memtotal_mb default_ipv4 default_ipv6 interfaces lo up_0 up_0_vip br0 br0_1") {
		if ours["ansible_"+name] == nil {
			t.Errorf("%s is missing", name)
		}
	}
	for name, got := range ours {
		want := theirs.Facts[name]
		if link, isMap := want.(map[string]any); isMap && link["device"] != nil {
			want = keysOf(link, "device", "type", "active", "macaddress", "mtu", "ipv4", "ipv4_secondaries", "ipv6")
		} else if list, isList := want.([]any); isList { // in Ansible, the order is that of a folder in /sys
			got, want = sorted(got.([]any)), slices.DeleteFunc(sorted(list), func(item string) bool { return item == "guest0" })
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %v, and Ansible's is %v", name, got, want)
		}
	}

	must(t, os.WriteFile(dir+"/refit.yaml", []byte(`{site: lab, facts: facts, processes: {p: {command: a, files: {a: {content: "{{ ansible_fqdn }} {{ ansible_facts.up_0.ipv4.address }}"}}}}}`), 0o644))
	if got := host.Sh(fmt.Sprintf("cd %s; %s facts --write >&2; %[2]s render --out out/ >&2; cat out/p/a", dir, rig.Binary)); !strings.HasSuffix(got, "node1.lab.example 192.0.2.10") {
		t.Errorf("a template gets %q from what --write saved", got)
	}
}

func keysOf(all map[string]any, names ...string) map[string]any {
	some := map[string]any{}
	for _, name := range names {
		if value, has := all[name]; has {
			some[name] = value
		}
	}
	return some
}

func sorted(items []any) (texts []string) {
	for _, item := range items {
		texts = append(texts, fmt.Sprint(item))
	}
	slices.Sort(texts)
	return texts
}
