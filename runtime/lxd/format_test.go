package lxd

import (
	"encoding/json"
	"strings"
	"testing"

	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/spec"
)

// Containers outlive refit, so a release that changes any of this no longer finds its disks or its instances.
func TestWhatIsStoredKeepsItsFormat(t *testing.T) {
	d := &driver{runtime.Site{Name: "lab", Host: "node1"}}
	m := d.machine(runtime.Revision{
		Tag:        runtime.Tag{Name: "web", Hash: "abc", Facts: runtime.Facts{"address on br0": "10.0.0.7/24"}, Claims: []string{"mac a"}},
		Definition: &spec.LXD{Interfaces: []spec.Interface{{Bridge: "br0", Address: spec.AutoAddress}, {Network: "lxdbr0"}}},
	})
	encoded := func(value any) string {
		text, err := json.Marshal(value)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for _, c := range [][2]string{
		{d.containerName("web"), "lab-web"},
		{d.containerName("my_app.1"), "refit-a51146d380-my-app-1-804567d98f"},
		{ownership.IDPrefix(d.site.Name, "web"), "refit-a51146d380-4b5e57f6eb-"},
		{encoded(d.tags(m, "id")), `{"user.refit.format":"1","user.refit.hash":"abc","user.refit.instance":"{\"id\":\"id\",` +
			`\"facts\":{\"address on br0\":\"10.0.0.7/24\"},\"claims\":[\"mac a\"],\"grace\":60000000000,\"addresses\":[\"10.0.0.7\"],` +
			`\"learns\":true,\"profiles\":[\"default\"]}","user.refit.name":"web","user.refit.site":"lab"}`},
		{keyImage + " " + keyBlank, "user.refit.image user.refit.blank"},
		{m.payload(nil).CloudID, "refit-41012246d8588bd1d65e"},
		{encoded(payload{Files: []spec.File{{Path: "/a", Content: []byte("a"), Mode: 0o600}}, CloudID: "id"}), `{"files":[{"path":"/a","content":"YQ==","mode":384}],"cloud_id":"id"}`},
		{encoded(payload{Hash: "abc", Reloaded: []string{"/a"}}), `{"files":null,"cloud_id":"","hash":"abc","reloaded":["/a"]}`},
		{encoded(label{Reloadable: true}), `{"id":"","grace":0,"profiles":null,"reloadable":true}`},
		{encoded(run{true, 2}), `{"meant":true,"crashes":2}`},
		{ledgerFile + " " + encoded(ledgerOf([]spec.File{{Path: "/a", Folder: true}, {Path: "/a.b"}})), `/var/lib/refit-guest/files.json {"format":1,"paths":["/a.b","/a/"]}`},
		{originalOf("/a"), "/var/lib/refit-guest/original-6a50dc8584134c7de537c0052ff6d236bf874355e050c90523e0c5ff2a543a28"},
	} {
		if c[0] != c[1] {
			t.Errorf("got  %s\nwant %s", c[0], c[1])
		}
	}
}

func TestEveryWorkloadGetsANameThatLXDTakes(t *testing.T) {
	seen := map[string]bool{}
	for _, site := range []string{"lab", "1lab", "my_lab", strings.Repeat("s", 63)} {
		for _, workload := range []string{"a-b", "a_b", "a.b", "a-", strings.Repeat("w", 62), strings.Repeat("w", 63)} {
			name := (&driver{runtime.Site{Name: site}}).containerName(workload)
			if !hostNames.MatchString(name) || seen[name] {
				t.Errorf("%s of %s is called %s", workload, site, name)
			}
			seen[name] = true
		}
	}
}
