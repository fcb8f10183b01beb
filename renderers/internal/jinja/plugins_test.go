package jinja_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func pluginWorld(t *testing.T) world {
	return world{vars: parseVars(t, readCorpus(t, "plugins.yml")), files: files{}, varsFile: "plugins.yml"}
}

func asJSON(expression string) string { return "{{ [" + expression + "] | to_json }}" }

// recorded reads lines of "expression => JSON", and of "expression => error: part of refit's message".
func recorded(t *testing.T, name string) (templates, results []string) {
	for _, line := range corpusLines(t, name) {
		expression, result, _ := strings.Cut(line, " => ")
		if !strings.HasPrefix(expression, "{") || strings.HasPrefix(expression, "{'") {
			expression = asJSON(expression)
		}
		templates, results = append(templates, expression), append(results, result)
	}
	return templates, results
}

func TestPluginFiltersGiveWhatAnsibleGave(t *testing.T) {
	w := pluginWorld(t)
	for _, name := range []string{"kolla.txt", "addresses.txt"} {
		templates, results := recorded(t, name)
		for i, text := range templates {
			got, err := w.render(text)
			if part, refused := strings.CutPrefix(results[i], "error: "); refused {
				if err == nil || !strings.Contains(err.Error(), part) {
					t.Errorf("%s: got %s, %v; want an error with %q", text, got, err, part)
				}
			} else if err != nil || got != results[i] {
				t.Errorf("%s: got %s, %v; want %s", text, got, err, results[i])
			}
		}
	}
}

func TestAddressFiltersTakeEachPrefix(t *testing.T) {
	got, err := render("{{ '10.0.0.1/8' | ipaddr('host') | ansible.netcommon.ipv4('address') | ansible.utils.ipmath(1) }}", parseVars(t, "{}"))
	if err != nil || got != "10.0.0.2" {
		t.Errorf("got %q, %v", got, err)
	}
}

// compareWithAnsible requires Ansible's bytes wherever refit gives any, and returns how often it did.
func compareWithAnsible(t *testing.T, templates []string) int {
	w := pluginWorld(t)
	var questions []question
	var results []string
	for _, text := range templates {
		if got, err := w.render(text); err == nil {
			questions, results = append(questions, question{Text: text}), append(results, got)
		} else if strings.Contains(err.Error(), "internal error") {
			t.Errorf("%s: %v", text, err)
		}
	}
	for i, want := range askAnsible(t, w, questions) {
		if results[i] != want.Text || want.Error != "" {
			t.Errorf("%s\n  refit: %s\nAnsible: %s %.200s", questions[i].Text, results[i], want.Text, want.Error)
		}
	}
	t.Logf("compared %d of %d templates; refit refuses the others", len(questions), len(templates))
	return len(questions)
}

func TestAddressFiltersAgainstAnsible_Long(t *testing.T) {
	if exec.CommandContext(t.Context(), ansiblePython(), "-c", "import netaddr, ansible_collections.ansible.utils").Run() != nil {
		t.Skip("this test needs Debian's ansible and python3-netaddr")
	}
	templates, _ := recorded(t, "addresses.txt")
	templates = append(templates, generatedAddressTemplates(3000)...)
	if compared := compareWithAnsible(t, templates); compared < len(templates)*2/3 {
		t.Errorf("refit renders only %d of %d", compared, len(templates))
	}
}

func TestKollaFiltersAgainstKolla_Long(t *testing.T) {
	checkout := os.Getenv("KOLLA_ANSIBLE")
	if checkout == "" {
		t.Skip("KOLLA_ANSIBLE does not name a checkout of kolla-ansible")
	}
	t.Setenv("PYTHONPATH", checkout+":"+os.Getenv("PYTHONPATH"))
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	t.Setenv("ANSIBLE_FILTER_PLUGINS", fmt.Sprintf("%[1]s/filter_plugins:%[1]s/roles/fluentd/filter_plugins:%[1]s/roles/nova-cell/filter_plugins", checkout+"/ansible"))
	templates, _ := recorded(t, "kolla.txt")
	compareWithAnsible(t, templates)
}

// addressSource makes addresses near the edges of networks and of reserved ranges, and some broken ones.
type addressSource struct{ *rand.Rand }

func (s addressSource) pick(words string) string {
	choices := strings.Fields(words)
	return choices[s.IntN(len(choices))]
}

func (s addressSource) near(base string) string {
	bytes := netip.MustParseAddr(base).AsSlice()
	for range s.IntN(3) {
		bytes[len(bytes)-1-s.IntN(1+s.IntN(len(bytes)))] = []byte{0, 1, 2, 3, 4, 127, 128, 254, 255}[s.IntN(9)]
	}
	address, _ := netip.AddrFromSlice(bytes)
	text := s.pick(address.String() + " " + strings.ToUpper(address.StringExpanded()))
	switch s.IntN(16) {
	case 0:
		at := s.IntN(len(text) + 1)
		return text[:at] + strings.ReplaceAll(s.pick("0 . : / %e - + x ~ _ 999"), "~", " ") + text[at:]
	case 1:
		return text[:s.IntN(len(text))] + s.pick("/8 /33 . 0")
	case 2:
		return text + "/" + s.pick("255.255.255.0 0.0.0.255 255.0.255.0 0.0.0.0 255.255.255.255 ffff:: ::ff 33 129 024 -1 +8 0 1")
	case 3:
		return s.pick("0 7 256 3232235777 4294967296 42540766411282592856903984951653826561 db.example") + s.pick("0 /0 /24 /64 /129")
	case 4, 5, 6, 7:
		return text
	}
	return fmt.Sprintf("%s/%d", text, address.BitLen()-[]int{0, 1, 2, 3, 8, 8, 16, s.IntN(address.BitLen())}[s.IntN(8)])
}

func (s addressSource) call() string {
	base := s.pick(`10.0.0.0 10.9.8.7 192.168.1.0 172.16.0.0 172.32.0.0 100.64.0.0 8.8.8.8 192.0.2.0 192.0.0.8 198.18.0.0 127.0.0.1 0.0.0.0
		169.254.0.0 224.0.0.0 239.0.0.0 240.0.0.0 255.255.255.255 :: ::ffff:10.0.0.0 ::10.0.0.0 2001:db8:: 2a00:1:0:0:1:: fd00:: fe80:: fec0:: ff02:: 2002::`)
	address := func() string { return "'" + s.near(base) + "'" }
	number := func() string { return s.pick("0 1 2 3 5 -1 -2 -5 17 255 256 -300 70000 '2'") }
	query := "'" + s.pick(`address ip host cidr net ip/prefix ip_netmask address/prefix host/prefix hostnet gateway gw router subnet network/prefix
		network network_id broadcast prefix netmask hostmask wildcard network_netmask network_wildcard size size_usable first_usable last_usable
		range_usable next_usable previous_usable peer loopback lo link-local multicast unicast private public private public
		int ipv4 ipv6 ipv4 ipv6 wrap revdns bool version type`) + "'"
	list := fmt.Sprintf("[%s, %s, %s]", address(), address(), address())
	mac := "'" + s.pick(`52:54:00:0a:Bc:01 2:4:0:a:b:1 52-54-00-0A-BC-01 5254.000a.bc01 525400:0abc01 5254000abc01 525400123456 00:00:00:00:00:00
		52:54:00:0a:bc 52:54-00:0a:bc:01 1.2.3 52:54:00:0a:bc:01:02:03 eth0 12 5254:000a:bc01`) + "'"
	calls := [][3]string{
		{address(), "ipaddr", ""}, {address(), "ipaddr", number()}, {address(), "ipaddr", address()},
		{address(), s.pick("ipv4 ipv6"), s.pick(query + " ''")}, {list, s.pick("ipaddr ipv4 ipv6"), query}, {s.pick("0 1 -1 3232235777 4294967296 true"), s.pick("ipaddr ipv4 ipv6"), query},
		{address(), "ipwrap", ""}, {list, "ipwrap", ""}, {address(), "ip4_hex", s.pick("'' ':'")},
		{address(), s.pick("ipmath nthhost"), number()}, {address(), s.pick("next_nth_usable previous_nth_usable"), number()},
		{address(), "ipsubnet", s.pick("0 8 24 30 31 32 64 120 127 128 129 ''")}, {address(), "ipsubnet", s.pick("0 8 24 30 32 64 120 126 128") + ", " + number()},
		{address(), "ipsubnet", address()}, {address(), s.pick("network_in_network network_in_usable"), address()},
		{list, "reduce_on_network", address()}, {list + " | ansible.utils.ipaddr('subnet')", "cidr_merge", ""}, {list, "cidr_merge", "'span'"},
		{address(), "slaac", mac}, {mac, s.pick("hwaddr macaddr"), s.pick("'' '' 'bool' 'bare' 'cisco' 'eui48' 'win' 'linux' 'unix' 'int' 'pgsql'")},
	}
	chosen := calls[s.IntN(len(calls))]
	if s.IntN(3) == 0 {
		chosen = [3]string{address(), "ipaddr", query}
	}
	return fmt.Sprintf("%s | ansible.utils.%s(%s)", chosen[0], chosen[1], chosen[2])
}

func generatedAddressTemplates(count int) (templates []string) {
	source := addressSource{rand.New(rand.NewPCG(3, 4))}
	for range count {
		templates = append(templates, asJSON(source.call()))
	}
	return templates
}
