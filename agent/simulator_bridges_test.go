package agent

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"refit/runtime"
	"refit/spec"
)

// fakeBridges stands in for runtime/bridge, as far as the loop can tell: it honours holds and the gate,
// repairs a deleted bridge, and undoes a change to a bridge whose MTU is cutOffMTU. It is under the sim's mutex.
type fakeBridges struct {
	sim *sim
	// good is the last good config of each, and up those that exist.
	good map[string]spec.Bridge
	up   map[string]bool
	// failed has the hash that was undone.
	failed string
	// applied lists the MTU of each change, in order.
	applied []int
	// retried is what the latest Set was asked to try again.
	retried []string
	// answers has the MAC that answers for each address.
	answers map[string]string
}

const cutOffMTU = 1280

// deleteByHand takes a bridge away behind refit's back.
func (b *fakeBridges) deleteByHand(name string) {
	b.sim.locked(func() { delete(b.up, name) })
	b.sim.signal(linkEvents, "")
}

// processBridges is one process's access to them.
type processBridges struct {
	*fakeBridges
	process *process
}

func (b processBridges) Plan(want runtime.WantedBridges) (steps []runtime.BridgeStep, err error) {
	var good map[string]spec.Bridge
	var up map[string]bool
	var failed string
	b.sim.locked(func() { good, up, failed = maps.Clone(b.good), maps.Clone(b.up), b.failed })
	desired := map[string]string{}
	for name, config := range good {
		if desired[name] = ""; want.Invalid {
			desired[name] = config.Hash()
		}
	}
	for _, config := range want.Bridges {
		if !want.Invalid {
			desired[config.Name] = config.Hash()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(desired)) {
		step := runtime.BridgeStep{Name: name, Desired: desired[name], Usable: up[name], Sound: up[name], Reasons: []string{"it differs"}}
		if config, known := good[name]; known {
			step.LastGood = config.Hash()
		}
		switch {
		case step.Desired == "":
			step.Action = "remove"
		case !up[name]:
			step.Action = "create"
		case step.Desired != step.LastGood:
			step.Action = "update"
		}
		if up[name] {
			step.Running = step.LastGood
		}
		repair := step.Desired == step.LastGood
		if step.Action == "" {
			step.Reasons = nil
		} else if users := want.Users[name]; step.Action == "remove" && len(users) > 0 {
			step.Held, step.After = "not removed while "+users[0].Name+" is on it", users[0].Name
		} else if step.Held = want.Hold(name, step.Action, repair); step.Held == "" && step.Desired != "" && step.Desired == failed {
			step.Fault = "it cut the host off"
		} else if step.Held == "" && !repair {
			step.Held, step.Gated = want.Gate, want.Gate != ""
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func (b processBridges) Set(_ context.Context, want runtime.WantedBridges, report func(runtime.BridgeChange)) ([]runtime.BridgeStep, error) {
	b.sim.locked(func() { b.retried = want.Retry })
	steps, _ := b.Plan(want)
	for _, step := range steps {
		blocked := step.Held+step.Fault != ""
		// A bridge whose edit is held is still repaired with its last good config.
		if step.Action == "" || blocked && (step.Usable || step.LastGood == "" || want.Hold(step.Name, "create", true) != "") {
			continue
		}
		if err := b.process.step(); err != nil {
			return nil, err
		}
		report(runtime.BridgeChange{BridgeStep: step})
		change := runtime.BridgeChange{BridgeStep: step, Outcome: "done"}
		b.sim.locked(func() {
			if b.good == nil {
				b.good, b.up = map[string]spec.Bridge{}, map[string]bool{}
			}
			switch i := slices.IndexFunc(want.Bridges, func(d spec.Bridge) bool { return d.Name == step.Name }); {
			case blocked || step.Desired == step.LastGood:
				b.up[step.Name] = true
			case step.Action == "remove":
				delete(b.good, step.Name)
				delete(b.up, step.Name)
			case want.Bridges[i].MTU == cutOffMTU:
				b.failed, change.Outcome, change.Err = step.Desired, "", errors.New("it cut the host off")
			default:
				b.good[step.Name], b.up[step.Name], b.applied = want.Bridges[i], true, append(b.applied, want.Bridges[i].MTU)
			}
		})
		report(change)
		b.sim.signal(linkEvents, "")
	}
	return b.Plan(want)
}

func (b processBridges) Watch(ctx context.Context, changed func()) error {
	changed()
	return b.process.watch(ctx, linkEvents, func(string) { changed() })
}

func (b processBridges) Holder(_ context.Context, _ string, address netip.Addr, own string) (holder string, _ error) {
	b.sim.locked(func() {
		if mac := b.answers[address.String()]; mac != own {
			holder = mac
		}
	})
	return holder, nil
}

func (processBridges) MACHolder(string, string) (string, error) { return "", nil }
