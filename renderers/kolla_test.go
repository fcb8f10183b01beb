package renderers_test

import (
	"strings"
	"testing"

	"refit/renderers"
)

func TestKollaAddressSeesEachHostsOwnVariables(t *testing.T) {
	w := web(t, `
vars:
  api_interface: "{{ network_interface }}"
  api_address_family: ipv4
  api_interface_address: "{{ 'api' | kolla_address }}"
hosts:
  node1: {vars: {api_address: 192.0.2.1}}
  node2: {vars: {network_interface: eth1, ansible_facts: {eth1: {ipv4: {address: 192.0.2.2}}}}}
containers: {web: {image: app, files: {/a: {content: "{{ api_interface_address }} {{ hostvars.node2.api_interface_address }}"}}}}
`)
	equal(t, contents(w)["/a"], "192.0.2.1 192.0.2.2")
}

func TestKollaAddressDoesNotSkipABrokenDeclaration(t *testing.T) {
	site, err := renderers.Render(directory(container(`user: "{{ 'api' | kolla_address }}"`)+`vars_files: v.yml
-- v.yml --
api_address: "{{ typo }}"
api_interface: eth0
api_address_family: ipv4
ansible_facts: {eth0: {ipv4: {address: 192.0.2.1}}}
`), testHost)
	oneProblem(t, problemsOf(site, err), "v.yml:1:14", `"typo" is undefined`)
}

// The password of /b fits into bcrypt only with the real secret, so a placeholder or stand-in must not be hashed.
func TestBcryptHashTakesSecretsWithAndWithoutTheKey(t *testing.T) {
	key, vars := sealed(t, "b")
	dir := directory(vars + container(`files: {/a: {content: "{{ 'a' | bcrypt_hash(salt=hook) }}"}, /b: {content: "{{ (hook ~ 'x' * 70) | bcrypt_hash('b') }}"}}`))
	const fromKolla = "$2b$12$NgNmDe.3USmxgS7jXMEvL.I5tlqtQba9fb8Zbox0cCMjcHmL.kdDu"
	for _, keyFile := range []string{"", key} {
		site, err := renderers.RenderWithKey(dir, testHost, keyFile)
		equal(t, lines(problemsOf(site, err)), "")
		w := find(t, site, "web")
		equal(t, contents(w)["/a"] == fromKolla, keyFile != "")
		shown := contents(w.Shown())["/a"]
		equal(t, strings.HasPrefix(shown, "$2b$12$") && len(shown) == len(fromKolla) && shown != fromKolla, true)
	}
}
