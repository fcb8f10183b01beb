package libvirt

import (
	"encoding/xml"
	"reflect"
	"strings"
	"testing"
	"time"

	"refit/runtime"
	"refit/runtime/internal/ownership"
	"refit/spec"
)

// A change to one of these would give existing guests another identity, an empty disk, or a second run of their user-data.
func TestWhatIsDerivedFromAVMsNameNeverChanges(t *testing.T) {
	site := runtime.Site{Name: "lab", Host: "node1"}
	m := newMachine(site, runtime.Revision{Tag: runtime.Tag{Name: "db"}, Definition: &spec.VM{Interfaces: []spec.Interface{
		{Bridge: "br0", Address: "10.0.0.7/24", Gateway: "10.0.0.1", DNS: []string{"10.0.0.2"}}, {Bridge: "br0"},
	}}})
	got := strings.Join([]string{
		m.uuid(), m.interfaces()[0].MAC, m.interfaces()[1].MAC, m.guest().InstanceID(), ownership.IDPrefix(site.Name, "db"), nvramFile(site, "db"),
		m.volumeName(spec.Disk{}), m.volumeName(spec.Disk{Name: "logs"}), originSuffix(spec.Base{Path: "/srv/a.qcow2"}),
	}, "\n")
	const want = `c75b0154-01ab-5fd4-b3fc-a1cb405a5e75
52:bc:b1:cb:9e:1c
52:97:44:6d:30:9a
refit-da7ae21b23a1bca98207
refit-a51146d380-7bdc25d169-
/var/lib/libvirt/qemu/nvram/refit.lab.db.fd
refit.lab.db.disk.qcow2
refit.lab.db.disk-logs.qcow2
-ee7437f238.img`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestALabelOfFormat1IsRead(t *testing.T) {
	const stored = `<instance format="1" site="lab" name="db" hash="3fa9" id="refit-a-b-c">` +
		`{"facts":{"virt_type":"qemu"},"claims":["address 10.0.0.7"],"uuid":"6ba7b810-9dad-11d1-80b4-00c04fd430c8",` +
		`"grace":60000000000,"addresses":["10.0.0.7"],"dhcp":true,"disks":{"/pool/a.qcow2":1024}}</instance>`
	var got label
	if err := xml.Unmarshal([]byte(stored), &got); err != nil {
		t.Fatal(err)
	}
	want := label{XMLName: got.XMLName, Format: 1, Site: "lab", Name: "db", Hash: "3fa9", ID: "refit-a-b-c", Details: details{
		Facts: runtime.Facts{"virt_type": "qemu"}, Claims: []string{"address 10.0.0.7"}, UUID: "6ba7b810-9dad-11d1-80b4-00c04fd430c8",
		Grace: time.Minute, Addresses: []string{"10.0.0.7"}, DHCP: true, Disks: map[string]int64{"/pool/a.qcow2": 1024},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
