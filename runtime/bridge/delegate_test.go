//go:build linux

package bridge

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"refit/runtime"
	"refit/spec"
)

// listedManager has the ports that it lists.
type listedManager struct {
	title   string
	stopped bool
	ports   map[string]portConfig
}

func (m *listedManager) name() string { return m.title }

func (m *listedManager) runs() bool { return !m.stopped }

func (m *listedManager) claim(name string, _ *link) (*portConfig, error) {
	if config, found := m.ports[name]; found {
		return &config, nil
	}
	return nil, nil
}

func (m *listedManager) apply(context.Context, transition) error { panic("a plan changes nothing") }

// managedHost has the ports leased, fixed, bare and asking under one manager, and rival under another. Nothing manages plain and spare.
func managedHost() (*survey, *listedManager) {
	port := func(cidrs ...string) *link {
		l := &link{Kind: "device", MAC: "02:00:00:00:00:05", MTU: 1500, Up: true}
		for _, cidr := range cidrs {
			l.Addresses = append(l.Addresses, address{CIDR: netip.MustParsePrefix(cidr)})
		}
		return l
	}
	asks := portConfig{WantsAddress: true}
	first := &listedManager{title: "first", ports: map[string]portConfig{"leased": asks, "fixed": asks, "bare": {}, "asking": asks}}
	s := &survey{
		site:   runtime.Site{Name: "site"},
		makers: []maker{first, &listedManager{title: "second", ports: map[string]portConfig{"rival": {}}}},
		links: links{
			"leased": port("10.0.0.5/24"), "fixed": port("10.1.0.5/24"), "bare": port(), "asking": port(), "rival": port(), "plain": port("10.2.0.5/24"), "spare": port(),
		},
	}
	s.links["leased"].Addresses[0].Valid = 120
	s.want.Hold = func(string, string, bool) string { return "" }
	return s, first
}

func (s *survey) planWith(ports ...string) plan {
	s.want.Bridges = []spec.Bridge{{Name: "br0", Ports: ports}}
	return s.plan()
}

// carriedOut is the host after the plan.
func (p plan) carriedOut() *survey {
	s := *p.survey
	s.links, s.ledger, s.record = p.links, p.ledger, p.recordAfter()
	return &s
}

func TestABridgeTakesTheIPConfigOfOneManagedPort(t *testing.T) {
	for ports, want := range map[string]string{
		"bare leased spare": "leased", "asking leased": "leased", "leased asking": "leased", "bare asking": "asking", "spare bare": "bare",
		"leased fixed": "has another port's addresses", "plain bare": "has another port's addresses",
		"leased plain": "first makes br0, but does not manage plain", "leased rival": "first makes br0, but does not manage rival",
	} {
		s, _ := managedHost()
		p := s.planWith(strings.Fields(ports)...)
		told, fault := p.ledger.Bridges["br0"].Delegation, p.steps()[0].Fault
		if fault == "" && told.Lender != want || fault != "" && (!strings.Contains(fault, want) || len(p.walk().order()) > 0) {
			t.Errorf("%s: got %+v and the fault %q, want %s", ports, told, fault, want)
		}
	}
}

func TestAManagerIsToldNothingWhileItsBridgeIsCorrect(t *testing.T) {
	s, manager := managedHost()
	s = s.planWith("leased").carriedOut()
	s.want.Bridges[0].MTU, manager.stopped = 1500, true
	if p := s.plan(); p.walk().order() != nil || p.steps()[0].Fault != "" {
		t.Errorf("it touches %v, and the plan is %+v", p.walk().order(), p.steps())
	}
	s.want.Bridges[0].MTU = 1400
	if p := s.plan(); p.steps()[0].Fault != "first makes br0, and is not running; start it" || p.walk().order() != nil {
		t.Errorf("with its manager stopped, the plan is %+v", p.steps())
	}
}

func TestAManagersChangeCoversTheGuestsThatItCouldTakeOut(t *testing.T) {
	s, _ := managedHost()
	s = s.planWith("leased").carriedOut()
	s.links["tap"], s.want.Bridges[0].STP = &link{Master: "br0"}, true
	if w := s.plan().walk(); !slices.Equal(w.order(), []string{"leased", "tap", "br0"}) || !w.to["tap"].Guest || w.to["tap"].Managed || !w.to["leased"].Managed {
		t.Errorf("the walk has %v", w.order())
	}
}

func TestALeaseThatCameAfterThePortGoesBackWithIt(t *testing.T) {
	s, _ := managedHost()
	s = s.planWith("asking", "bare").carriedOut()
	s.links["br0"].Addresses = s.links["leased"].Addresses
	if after := s.planWith("bare").links; len(after["asking"].leases()) != 1 || len(after["br0"].Addresses) != 0 {
		t.Errorf("the port has %v, and the bridge %v", after["asking"].Addresses, after["br0"].Addresses)
	}
}

func TestAPortWithoutALeaseYetKeepsItsIdentityFromAnEarlierBoot(t *testing.T) {
	s, manager := managedHost()
	manager.ports["leased"] = portConfig{Identity: identity{ClientID: "ff01"}}
	rebooted, _ := managedHost()
	rebooted.record = s.planWith("leased").recordAfter()
	if got := rebooted.planWith("leased").ledger.Bridges["br0"].Delegation.Ports["leased"].Identity; got.ClientID != "ff01" {
		t.Errorf("got %+v", got)
	}
}

func TestABridgeGetsTheMACOfThePortThatStillWaitsForItsLease(t *testing.T) {
	s, _ := managedHost()
	s.links["asking"].MAC = "02:00:00:00:00:06"
	if got := s.planWith("bare", "asking").links["br0"].MAC; got != s.links["asking"].MAC {
		t.Errorf("got %s", got)
	}
}
