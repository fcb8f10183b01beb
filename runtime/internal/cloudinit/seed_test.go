package cloudinit

import (
	"strings"
	"testing"

	"refit/spec"
)

func withUserData(text string, files ...spec.File) Guest {
	return Guest{Name: "db", Files: append(files, spec.File{Path: spec.UserDataPath, Content: []byte(text)})}
}

func TestUserDataThatCloudInitWouldIgnoreIsAnError(t *testing.T) {
	for text, words := range map[string]string{
		"#cloud-config\nruncmd: [a]":             "",
		"\uFEFF#cloud-config\r\nruncmd: [a]\r\n": "",
		"#cloud-config\n":                        "",
		"#!/bin/sh\n: {":                         "",
		"runcmd: [a]":                            "start it with the line #cloud-config",
		"#cloud-config\na: 1\npassword: [hush":   "no valid YAML map once rendered, at line",
		"#cloud-config\nhush":                    "no valid YAML map",
	} {
		err := withUserData(text).Check()
		if (err == nil) != (words == "") || err != nil && (!strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "hush")) {
			t.Errorf("%q gave %v, want %q", text, err, words)
		}
	}
}

func TestTheInstanceIDFollowsUserDataAndNetworkAlone(t *testing.T) {
	id := withUserData("#!/bin/a").InstanceID()
	if withUserData("#!/bin/a", spec.File{Path: "/etc/motd"}).InstanceID() != id {
		t.Error("a file changed it")
	}
	linked := withUserData("#!/bin/a")
	linked.Interfaces = []spec.Interface{{MAC: "52:00:00:00:00:01"}}
	if withUserData("#!/bin/b").InstanceID() == id || linked.InstanceID() == id {
		t.Error("user-data or an interface did not change it")
	}
}

func TestAnInstallHasItsOwnInstanceIDAndAVMKeepsItsOld(t *testing.T) {
	vm := withUserData("#!/bin/a")
	if id := vm.InstanceID(); id != "refit-b1730bc2b7d991f0ea86" {
		t.Errorf("a VM's is now %s", id)
	}
	first, second := vm, vm
	first.Install, second.Install = "AA-1", "AA-2"
	rewritten := first
	rewritten.Key, rewritten.Proof = "key", "proof"
	if first.InstanceID() == second.InstanceID() || first.InstanceID() != rewritten.InstanceID() {
		t.Error("it does not follow the install alone")
	}
	for want, g := range map[string]Guest{"mount -o ro LABEL=cidata ": vm, "mount -o ro PARTUUID='aa-1' ": first} {
		if hook := string(g.Documents()["vendor-data"]); !strings.Contains(hook, want) {
			t.Errorf("%q is not in %s", want, hook)
		}
	}
}
