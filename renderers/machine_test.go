package renderers_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"refit/renderers"
	"refit/spec"
)

// metal has the machine web on lines 7 to 10. A test edits it with pairs of old and new text, and may add lines at the end.
const metal = `bridges: {br0: {external: true, pool: {subnet: 192.0.2.0/24, gateway: 192.0.2.1}}}
netboot: {interface: br0, kernel: /k, initrd: /i}
servers:
  a: {bmc: {url: "ipmi://198.51.100.1", username: admin, password: hunter2}, mac: "00:00:5E:00:53:01", disk: {serial: A}}
  b: {bmc: {url: "redfish://bmc-b.example", username: admin, password: pw}, mac: "00:00:5e:00:53:02", disk: {serial: B}}
machines:
  web:
    servers: [a, b]
    image: /img
    interfaces: [{bridge: br0}]
`

const someDigest = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func editedMetal(t *testing.T, edits ...string) string {
	t.Helper()
	text := metal
	for i := 0; i+1 < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			t.Fatalf("there is no %q to edit", edits[i])
		}
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	if len(edits)%2 == 1 {
		text += edits[len(edits)-1] + "\n"
	}
	return text
}

func serverNames(site *renderers.Site) (names []string) {
	for _, server := range site.Hardware.Servers {
		names = append(names, server.Name)
	}
	return names
}

// A change to this would reboot physical machines on every host that upgrades.
func TestAMachinesHashNeverChanges(t *testing.T) {
	w := web(t, editedMetal(t, "[a, b]", "a", "/img", "{url: 'https://images.example/a.raw.gz', sha256: "+someDigest+"}",
		"{bridge: br0}", "{bridge: br0}, {bridge: br0, address: dhcp, mac: '00:00:5e:00:53:09'}",
		"    user_data: \"#cloud-config\\n\"\n    files: {/etc/motd: {content: hi}}\n    stop_grace_period: 5m"))
	equal(t, w.Hash, "4110972b2d8d179f024074290105011a390d9239b509ad2ccb19e9412b6ee6d3")
}

func TestHardwareHasItsDefaults(t *testing.T) {
	site := render(t, metal)
	equal(t, site.Hardware, spec.Hardware{
		Netboot: spec.Netboot{Interface: "br0", Kernel: "/k", Initrd: "/i", Port: 8067, Timeout: 15 * time.Minute},
		Servers: []spec.Server{
			{Name: "a", BMC: spec.BMC{URL: "ipmi://198.51.100.1", Username: "admin", Password: "hunter2"}, MAC: "00:00:5e:00:53:01", DiskSerial: "A"},
			{Name: "b", BMC: spec.BMC{URL: "redfish://bmc-b.example", Username: "admin", Password: "pw"}, MAC: "00:00:5e:00:53:02", DiskSerial: "B"},
		},
	})
	w := find(t, site, "web")
	equal(t, w.Definition.(*spec.Machine), &spec.Machine{Image: spec.Base{Path: "/img"}, Interfaces: []spec.Interface{{Bridge: "br0", Address: "auto", Gateway: "192.0.2.1"}}})
	equal(t, w.Rules.Servers, []string{"a", "b"})
	equal(t, w.Rules.Ready.Timeout, 15*time.Minute)
}

func TestHardwareAndTheListOfServersChangeNoHash(t *testing.T) {
	printed := "sha256 Fingerprint=" + strings.Repeat("AB:", 31) + "AB"
	site := render(t, editedMetal(t, "[a, b]", "[b, a]", "/img", "{path: /img}",
		"initrd: /i", "initrd: /j, port: 81, timeout: 1h, cmdline: ' a  b=c '",
		"hunter2}", "0123, cipher_suite: 3}, boot: bios, uuid: 33221100-5544-7766-8899-AABBCCDDEE01", "serial: A", "serial: 0012345",
		"example", "example:8443/redfish/v1/Systems/1/", "pw}", "pw, fingerprint: '"+printed+"'}", "serial: B", "serial: 1E10"))
	equal(t, site.Hardware, spec.Hardware{
		Netboot: spec.Netboot{Interface: "br0", Kernel: "/k", Initrd: "/j", Cmdline: "a b=c", Port: 81, Timeout: time.Hour},
		Servers: []spec.Server{{
			Name: "a", BMC: spec.BMC{URL: "ipmi://198.51.100.1", Username: "admin", Password: "0123", CipherSuite: 3},
			MAC: "00:00:5e:00:53:01", DiskSerial: "0012345", UUID: "33221100-5544-7766-8899-aabbccddee01", LegacyBoot: true,
		}, {
			Name: "b", BMC: spec.BMC{URL: "redfish://bmc-b.example:8443/redfish/v1/Systems/1", Username: "admin", Password: "pw", Fingerprint: strings.Repeat("ab", 32)},
			MAC: "00:00:5e:00:53:02", DiskSerial: "1E10",
		}},
	})
	equal(t, find(t, site, "web").Rules.Servers, []string{"b", "a"})
	equal(t, find(t, site, "web").Hash, web(t, metal).Hash)
}

func TestAMachineIsStoredAndComparedByItsKeys(t *testing.T) {
	data, err := json.Marshal(web(t, metal))
	equal(t, err, nil)
	var stored renderers.Workload
	equal(t, json.Unmarshal(data, &stored), nil)
	equal(t, stored.Rules.Servers, []string{"a", "b"})
	next := web(t, editedMetal(t, "/img", "{url: 'https://images.example/a?signature=x', sha256: "+someDigest+"}", "{bridge: br0}", "{bridge: br0, address: 192.0.2.7/24}"))
	equal(t, renderers.Compare(&stored, next), []renderers.Change{
		{Summary: "image.path: /img -> (unset)"},
		{Summary: "image.sha256: (unset) -> " + someDigest},
		{Summary: "image.url: (unset) -> https://images.example/a"},
		{Summary: "interfaces: [br0 auto via 192.0.2.1] -> [br0 192.0.2.7/24 via 192.0.2.1]"},
	})
}

func TestTheMetalExampleRenders(t *testing.T) {
	site := renderFS(t, os.DirFS("../examples/metal"))
	equal(t, lines(site.Warnings), "")
	equal(t, find(t, site, "db").Rules.Servers, serverNames(site))
}

func TestWhatAMachineCannotHaveSpoilsOnlyIt(t *testing.T) {
	const second = "{bridge: br0}, {bridge: br0, mac: '00:00:5e:00:53:09'}"
	for _, c := range []struct {
		line  int
		words string
		edits []string
	}{
		{9, `unknown server "rack-b"; did you mean "rack_b"`, []string{"  b:", "  rack_b:", "[a, b]", "[a, rack-b]"}},
		{8, "has no servers", []string{"[a, b]", "[]"}},
		{9, "listed twice", []string{"[a, b]", "[a, a]"}},
		{5, "has no disk", []string{", disk: {serial: A}", ""}},
		{8, "add a top-level `netboot`", []string{"netboot:", "x-netboot:"}},
		{8, "has no image", []string{"image:", "x-image:"}},
		{10, "needs its sha256", []string{"/img", "{url: 'https://images.example/a'}"}},
		{10, "needs its digest", []string{"/img", "https://images.example/a"}},
		{10, "keep one", []string{"/img", "{path: /a, url: 'https://images.example/a'}"}},
		{8, "has no interfaces", []string{"[{bridge: br0}]", "[]"}},
		{11, "remove mac here", []string{"{bridge: br0}", "{bridge: br0, mac: '00:00:5e:00:53:09'}"}},
		{11, "cannot use DHCP", []string{"{bridge: br0}", "{bridge: br0, address: dhcp}"}},
		{11, "write `bridge`", []string{"{bridge: br0}", "{network: default}"}},
		{11, "add that port's mac", []string{"[a, b]", "a", "{bridge: br0}", "{bridge: br0}, {bridge: br0}"}},
		{11, "belongs to one server", []string{"{bridge: br0}", second}},
		{9, "boots from", []string{"[a, b]", "a", "{bridge: br0}", second, "53:09", "53:01"}},
		{12, "remove replicas", []string{"    placement: {replicas: 1}"}},
		{12, "remove check", []string{"    check: [a]"}},
		{12, "remove job", []string{"    job: once"}},
		{12, "use interfaces", []string{"    network_config: a"}},
		{12, "in place of exec", []string{"    ready: {exec: [a]}"}},
		{12, "older install", []string{"    ready: {proof: false}"}},
		{12, "remove reload", []string{"    reload: SIGHUP"}},
		{12, "remove failure_logs", []string{"    failure_logs: /log"}},
		{12, "stop-first", []string{"    rollout: {order: start-first}"}},
	} {
		site, err := renderers.Render(directory(editedMetal(t, c.edits...)), testHost)
		equal(t, err, nil)
		oneProblem(t, problemsOf(site, nil), fmt.Sprint("refit.yaml:", c.line), c.words)
	}
}

func TestAFaultInHardwareSpoilsTheDirectoryAndQuotesNoPassword(t *testing.T) {
	const b, id = "redfish://bmc-b.example", "uuid: 33221100-5544-7766-8899-aabbccddee01, mac"
	_, vars := sealed(t, "hunter2")
	for _, c := range []struct {
		line  int
		words string
		edits []string
	}{
		{3, "has no kernel", []string{"kernel: /k, ", ""}},
		{3, "cannot be 0", []string{"/i}", "/i, timeout: 0}"}},
		{3, "refit sets itself", []string{"/i}", "/i, cmdline: rdinit=/a}"}},
		{3, "part of its script", []string{"/i}", "/i, cmdline: a && b}"}},
		{3, "part of its script", []string{"/i}", "/i, cmdline: a || b}"}},
		{3, "part of its script", []string{"/i}", "/i, cmdline: a ; b}"}},
		{3, "part of its script", []string{"/i}", "/i, cmdline: 'a #b'}"}},
		{3, "as a variable", []string{"/i}", "/i, cmdline: 'a=${uuid}'}"}},
		{3, "not printable", []string{"/i}", `/i, cmdline: "a\0b"}`}},
		{3, "not printable", []string{"/i}", "/i, cmdline: aé}"}},
		{3, "shorten it", []string{"/i}", "/i, cmdline: " + strings.Repeat("a ", 800) + "}"}},
		{3, "such as refit.settle=30s", []string{"/i}", "/i, cmdline: refit.settle=30}"}},
		{3, "such as refit.settle=30s", []string{"/i}", "/i, cmdline: refit.settle=5m}"}},
		{3, "such as refit.settle=30s", []string{"/i}", "/i, cmdline: refit.setle=30s}"}},
		{12, "a secret can be used only", []string{"/i}", "/i, cmdline: '{{ hook }}'}", vars}},
		{5, "a secret cannot go into serial", []string{"serial: A", "serial: '{{ hook }}'", vars}},
		{5, "only a BMC's username and password", []string{"serial: A", "serial: '{{ hook | b64encode }}'", vars}},
		{5, "move it to username and password", []string{"//198", "//admin:hunter2@198"}},
		{5, "no BMC's address", []string{"ipmi://", "https://"}},
		{5, "no BMC's address", []string{"100.1", "100.01"}},
		{5, "no BMC's address", []string{"100.1", "100.1:hunter2"}},
		{5, "no BMC's address", []string{"100.1", "100.1?password=hunter2"}},
		{5, "no BMC's address", []string{"198.51.100.1", "2001:db8::1"}},
		{5, "has no path", []string{"100.1", "100.1/hunter2"}},
		{5, "has no password", []string{", password: hunter2", ""}},
		{5, "has no value", []string{"hunter2", "&hunter2 "}},
		{5, "needs quotes", []string{"hunter2", "a,hunter2"}},
		{5, "put quotes around a password", []string{"hunter2", "!hunter2 "}},
		{5, "put quotes around a password", []string{"hunter2", "*hunter2"}},
		{5, "put !raw before it", []string{"hunter2", "'a{{hunter2}}'"}},
		{5, "bmc_pasword", []string{"hunter2", "'{{ bmc_pasword }}'"}},
		{5, "IPMI has no certificate", []string{"hunter2", "a, insecure: true"}},
		{5, "IPMI has no certificate", []string{"hunter2", "a, fingerprint: " + someDigest}},
		{5, "write 17 or 3", []string{"hunter2", "a, cipher_suite: 0"}},
		{6, "is IPMI's", []string{"pw}", "pw, cipher_suite: 3}"}},
		{6, "keep one", []string{"pw}", "pw, insecure: true, fingerprint: " + someDigest + "}"}},
		{6, "no SHA-256", []string{"pw}", "pw, fingerprint: 'AB:CD'}"}},
		{5, "has no UUID", []string{"mac", "uuid: 00000000-0000-0000-0000-000000000000, mac"}},
		{5, "has no UUID", []string{"mac", "uuid: FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF, mac"}},
		{5, "quotes around the variable's value", []string{"serial: A", "serial: '{{ s }}'", "vars: {s: 0012345}"}},
		{5, "quotes around the variable's value", []string{"hunter2", "'{{ s }}'", "vars: {s: 0012345}"}},
		{5, "serial cannot be", []string{"serial: A", "serial: ' '"}},
		{7, "holds nothing", []string{"machines:", "  c:\nmachines:"}},
		{6, "same mac", []string{"53:02", "53:01"}},
		{6, "same uuid", []string{"2}, mac", "2}, " + id, "pw}, mac", "pw}, " + strings.Replace(id, "aabb", "AABB", 1)}},
		{6, "same BMC", []string{b, "IPMI://198.51.100.1:623/"}},
		{6, "same BMC", []string{b, "redfish://[::ffff:198.51.100.1]/redfish/v1/Systems/1"}},
		{6, "same BMC", []string{"ipmi://198.51.100.1", "redfish://BMC-B.example.:443/redfish/v1/Systems/1"}},
		{6, "same BMC", []string{b, b + "/redfish/v1/Systems/1", "ipmi://198.51.100.1", b + "/redfish/v1/systems/1/"}},
	} {
		site, err := renderers.Render(directory(editedMetal(t, c.edits...)), testHost)
		oneProblem(t, spec.Problems(err), fmt.Sprint("refit.yaml:", c.line), c.words)
		if text := lines(problemsOf(site, err)) + lines(site.Warnings); strings.Contains(text, "hunter2") {
			t.Errorf("the password is in: %s", text)
		}
	}
}

func TestServersMayShareAnAddressByPortOrSystem(t *testing.T) {
	const a, b = "ipmi://198.51.100.1", "redfish://bmc-b.example"
	render(t, editedMetal(t, b, a+":6230"))
	render(t, editedMetal(t, b, b+"/redfish/v1/Systems/2", a, b+"/redfish/v1/Systems/1"))
}

// twoHeads gives web and a to node1, db and b to node2, and leaves c spare. Only node2 knows how to reach b.
func twoHeads(t *testing.T, edits ...string) string {
	return editedMetal(t, append([]string{
		"[a, b]", "[a]\n    placement: {hosts: [node1]}", "bmc-b.example", "{{ bmc }}",
		"machines:", `  c: {bmc: {url: "ipmi://198.51.100.3", username: u, password: p}, mac: "00:00:5e:00:53:03"}
hosts: {node1: , node2: {groups: [g], vars: {bmc: bmc-b.example, list: [b]}}, node3: }
machines:
  db: {servers: "{{ list }}", image: /img, interfaces: {bridge: br0}, placement: {groups: [g]}}`,
	}, edits...)...)
}

func TestAHostGetsItsOwnServersAndTheSpareOnes(t *testing.T) {
	for _, c := range []struct {
		host, servers, warning string
		edits                  []string
	}{
		{"node1", "a c", "", nil},
		{"node2", "b c", "", nil},
		{"node3", "c", "", nil},
		{"node1", "a c", "", []string{"db: {", "db: {enabled: false, "}},
		{"node1", "a", "servers are not known", []string{"{{ list }}", "{{ lost }}", "{{ bmc }}", "b.example"}},
		{"node3", "", "lost", []string{"password: p}", "password: '{{ lost }}'}"}},
		{"node1", "a b c", "", []string{"{{ list }}", "a", "groups: [g]}}\n", "hosts: node1}}\n", "{{ bmc }}", "b.example"}},
		{"node1", "a c", "", []string{"hosts: {", "x-hosts: {", "groups: [g]}}\n", "hosts: node2}}\n", "{{ list }}", "b"}},
		{"node1", "a c", "", []string{"placement: {hosts: [node1]}", "enabled: \"{{ inventory_hostname == 'node1' }}\""}},
	} {
		site, err := renderers.Render(directory(twoHeads(t, c.edits...)), c.host)
		equal(t, lines(problemsOf(site, err)), "")
		equal(t, strings.Join(serverNames(site), " "), c.servers)
		if warnings := lines(site.Warnings); !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%q: want the warning %q, got %q", c.edits, c.warning, warnings)
		}
	}
}

func TestAMachineAndItsServersBelongToOneHost(t *testing.T) {
	for _, c := range []struct {
		words string
		edits []string
	}{
		{`driven by both "node1" and "node2"`, []string{"placement: {hosts: [node1]}", "x-placement:"}},
		{`driven by both "node1" and "node3"`, []string{"[node1]", "[node1, node3]"}},
		{`driven by both "node1" and "node2"`, []string{"[node1]", "['{{ inventory_hostname }}']"}},
		{`also listed by machine "db" on host "node2"`, []string{"list: [b]", "list: [b, a]"}},
	} {
		site, err := renderers.Render(directory(twoHeads(t, c.edits...)), testHost)
		oneProblem(t, problemsOf(site, err), "refit.yaml", c.words)
		equal(t, serverNames(site), []string{"c"})
	}
}

func TestABMCsPasswordMayBeASecret(t *testing.T) {
	key, vars := sealed(t, "hunter2")
	otherKey, _ := newKey(t)
	fsys := directory(editedMetal(t, "hunter2", "'{{ hook }}'", "  db: {servers: b, image: /img, interfaces: {bridge: br0}}\n"+vars))
	for _, c := range []struct{ key, password, invalid, sealed string }{
		{key: key, password: "hunter2"},
		{sealed: "the BMC of a needs a secret (hook); name the key file"},
		{key: otherKey, invalid: "the BMC of a has no login"},
	} {
		site, err := renderers.RenderWithKey(fsys, testHost, c.key)
		equal(t, err, nil)
		w, bmc := find(t, site, "web"), site.Hardware.Servers[0].BMC
		equal(t, lines(site.Warnings), "")
		equal(t, bmc.Password, c.password)
		equal(t, bmc.Sealed == "", c.password != "")
		equal(t, site.Remedy() != "", c.sealed != "")
		for want, got := range map[*string]error{&c.invalid: w.Err, &c.sealed: site.SealedLogin(w)} {
			if (got == nil) != (*want == "") || got != nil && !strings.Contains(got.Error(), *want) {
				t.Errorf("want %q, got %v", *want, got)
			}
		}
		equal(t, w.Err != nil || w.Hash == web(t, metal).Hash && w.Secrets == nil, true)
		equal(t, find(t, site, "db").Err, nil)
		equal(t, site.SealedLogin(find(t, site, "db")), nil)
		data, err := json.Marshal(site)
		equal(t, err, nil)
		equal(t, strings.Contains(string(data), "hunter2"), false)
	}
}

func TestASpareServersSecretThatFailsIsAWarning(t *testing.T) {
	_, vars := sealed(t, "hunter2")
	otherKey, _ := newKey(t)
	site, err := renderers.RenderWithKey(directory(editedMetal(t, "hunter2", "'{{ hook }}'", "[a, b]", "b", vars)), testHost, otherKey)
	equal(t, lines(problemsOf(site, err)), "")
	oneProblem(t, site.Warnings, "refit.yaml:12", "the BMC of a has no login")
	equal(t, site.Hardware.Servers[0].BMC.Sealed, site.Warnings[0].Message)
}
