package desired

import (
	"fmt"
	"strings"
	"testing"

	"refit/renderers"
	"refit/spec"
)

func TestASealedLoginSpoilsOnlyTheMachinesOfItsServer(t *testing.T) {
	machine := func(name, server string) *renderers.Workload {
		return &renderers.Workload{Name: name, Kind: spec.KindMachine, Hash: "1", Definition: &spec.Machine{}, Rules: spec.Rules{Servers: []string{server}}}
	}
	loaded := site("lab", machine("cache", "b"), machine("db", "a"), web("1"))
	loaded.Hardware.Servers = []spec.Server{{Name: "a", BMC: spec.BMC{Sealed: "name the key file"}}, {Name: "b"}}
	s := NewState(snapshot(loaded, nil))
	if got := fmt.Sprint(s.Of("db").Err); !strings.Contains(got, "name the key file") {
		t.Errorf("db has the error %s", got)
	}
	expectHash(t, s, "1")
	if err := s.Of("cache").Err; err != nil {
		t.Error(err)
	}
}
