package renderers_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"refit/renderers"
)

func TestLogins(t *testing.T) {
	for entry, want := range map[string]string{
		"":                                    "@node1:0 ",
		"{ssh: admin@10.0.0.11}":              "admin@10.0.0.11:0 ",
		"{ssh: 'ssh://a@b.c@[fd00::1]:2222'}": "a@b.c@fd00::1:2222 ",
		"{ssh: 'fd00::1'}":                    "@fd00::1:0 ",
		"{ssh: alias, vars: {ansible_host: other, ansible_user: u, ansible_port: 23}}":                              "@alias:23 ",
		"{vars: {ansible_host: '{{ net }}.5', net: 10.0.0, ansible_ssh_user: u, ansible_private_key_file: keys/a}}": "u@10.0.0.5:0 keys/a",
		"{ssh: -oProxyCommand=x}":                    "refit.yaml:3:16: ",
		"{ssh: 'a;b@c'}":                             "write a destination such as",
		"{ssh: 'a:70000'}":                           "write a destination such as",
		"{ssh: 'a -p 22'}":                           "write a destination such as",
		"{vars: {ansible_host: -oProxyCommand=x}}":   "ssh cannot connect to",
		"{vars: {ansible_user: '$(id)'}}":            "cannot be passed to ssh",
		"{vars: {ansible_port: ssh}}":                "is no port",
		"{vars: {ansible_host: '{{ missing }}'}}":    "missing",
		"{vars: {ansible_connection: local}}":        "not ssh",
		"{vars: {ansible_ssh_common_args: -J jump}}": "does not use ansible_ssh_common_args",
	} {
		logins, _, err := renderers.Logins(fstest.MapFS{"refit.yaml": {Data: []byte("site: lab\nhosts:\n  node1: " + entry)}})
		l := logins[0]
		got := fmt.Sprintf("%s@%s:%d %s", l.User, l.Address, l.Port, l.KeyFile)
		if err != nil || l.Err != nil || l.Warnings != nil {
			got = fmt.Sprint(err, l.Err, l.Warnings)
		}
		if !strings.Contains(got, want) || err != nil && l.Err == nil {
			t.Errorf("%s gives %s, want %s", entry, got, want)
		}
	}
}

func TestRolloutIsNotWarnedOfWhereAHostHasSSH(t *testing.T) {
	for entry, want := range map[string]int{"": 1, "{ssh: node1}": 0} {
		text := "site: lab\nrollout: {max_unavailable: 1}\nhosts:\n  node1: " + entry
		if site, err := renderers.Render(fstest.MapFS{"refit.yaml": {Data: []byte(text)}}, "node1"); err != nil || len(site.Warnings) != want {
			t.Errorf("%q gives %v and %v", entry, site.Warnings, err)
		}
	}
}
