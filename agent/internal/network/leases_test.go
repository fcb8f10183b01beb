package network

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"refit/runtime"
	"refit/spec"
)

// uniformLink has either nobody on it, or a router that answers for every address.
type uniformLink string

func (l uniformLink) Holder(context.Context, string, netip.Addr, string) (string, error) {
	return string(l), nil
}
func (uniformLink) MACHolder(string, string) (string, error) { return "", nil }

func newLeases(dir, site string, link Link) *Leases {
	return &Leases{Path: filepath.Join(dir, "leases.json"), LockPath: filepath.Join(dir, "lock"), Site: runtime.Site{Name: site}, Link: link}
}

func take(t *testing.T, ls *Leases, workload, last string) (string, error) {
	const fact = "address on br0"
	pool := spec.Pool{Subnet: netip.MustParsePrefix("10.0.0.0/8"), First: netip.MustParseAddr("10.0.0.1"), Last: netip.MustParseAddr(last)}
	facts, err := ls.Take(t.Context(), LeaseRequest{Pools: map[string]spec.Pool{fact: pool}, Revision: runtime.Revision{
		Tag:        runtime.Tag{Name: workload, Facts: runtime.Facts{fact: ""}},
		Definition: &spec.VM{Interfaces: []spec.Interface{{Bridge: "br0", Address: spec.AutoAddress}}},
	}})
	return facts[fact], err
}

func TestTakersAtOnceFillAPoolWithoutSharingAnAddress(t *testing.T) {
	dir := t.TempDir()
	var takers sync.WaitGroup
	var given sync.Map
	for i := range 19 { // the subnet's first address is kept
		takers.Go(func() {
			address, err := take(t, newLeases(dir, fmt.Sprint("site", i%3), uniformLink("")), fmt.Sprint(i), "10.0.0.20")
			if _, twice := given.LoadOrStore(address, i); twice || err != nil {
				t.Errorf("%d got %q, %v", i, address, err)
			}
		})
	}
	takers.Wait()
	if address, err := take(t, newLeases(dir, "late", uniformLink("")), "web", "10.0.0.20"); err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("a full pool gave %q, %v", address, err)
	}
}

func TestALinkWhereEverythingAnswersEndsTheSearchAndKeepsNoLease(t *testing.T) {
	ls := newLeases(t.TempDir(), "lab", uniformLink("a router"))
	_, err := take(t, ls, "web", "10.255.255.254")
	if holders, _ := ls.Holders(); err == nil || !strings.Contains(err.Error(), "answer already") || len(holders) > 0 {
		t.Errorf("got %v, and the holders %v", err, holders)
	}
}

func TestALeaseOfFormat1IsKept(t *testing.T) {
	ls := newLeases(t.TempDir(), "lab", uniformLink(""))
	const stored = `{"format":1,"data":[{"bridge":"br0","address":"10.0.0.77","site":"lab","workload":"db","kind":"vm","fact":"address on br0"}]}`
	if err := os.WriteFile(ls.Path, []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	holders, _ := ls.Holders()
	if address, err := take(t, ls, "db", "10.0.0.20"); address != "10.0.0.77/8" || holders["db"] != spec.KindVM {
		t.Errorf("got %q, %v, and the holders %v", address, err, holders)
	}
}

func TestEveryAddressOfAnInterfaceIsLeasedAndClaimed(t *testing.T) {
	dir := t.TempDir()
	vm := &spec.VM{Interfaces: []spec.Interface{{Bridge: "br0", ExtraAddresses: []string{"10.0.0.7/24", "fd00::7/64"}}}}
	request := LeaseRequest{Revision: runtime.Revision{Tag: runtime.Tag{Name: "db", Claims: vm.Claims(spec.Ready{})}, Definition: vm}}
	if _, err := newLeases(dir, "one", uniformLink("")).Take(t.Context(), request); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(Addresses(request.Tag)); got != "[10.0.0.7 fd00::7]" {
		t.Errorf("its tag has the addresses %s", got)
	}
	vm.Interfaces[0].ExtraAddresses[0] = "10.0.0.8/24"
	_, err := newLeases(dir, "two", uniformLink("")).Take(t.Context(), request)
	if err == nil || !strings.Contains(err.Error(), "fd00::7 on br0 is wanted by db, but db of site one has it") {
		t.Errorf("another site got %v", err)
	}
}
