package lxd

import (
	"context"
	"errors"

	"gopkg.in/yaml.v3"

	"refit/runtime"
	"refit/runtime/internal/cloudinit"
	"refit/spec"
)

func (*driver) Notes(context.Context, runtime.Revision) []string { return nil }

func (d *driver) Foresee(ctx context.Context, rev runtime.Revision, replaced *runtime.Revision) []string {
	m := d.machine(rev)
	switch host, err := d.check(ctx, m); {
	case errors.Is(err, runtime.ErrUnavailable):
		return nil
	case err != nil:
		return []string{"deploy would fail: " + err.Error()}
	case replaced == nil && host.existing != nil:
		return []string{"it starts on the root disk that " + host.existing.Name + " has kept"}
	case replaced == nil:
		return nil
	case m.guest(host.config).InstanceID() == d.machine(*replaced).guest(host.config).InstanceID():
		return []string{"the guest will reboot, on the same root disk"}
	}
	return []string{"the guest will reboot, on the same root disk; cloud-init applies its network config and all of its user_data again"}
}

func (d *driver) Unfit(ctx context.Context, rev runtime.Revision) error {
	_, err := d.check(ctx, d.machine(rev))
	return err
}

// Preview returns the instance's settings and cloud-init's documents. It leaves out the tags, and what comes
// from profiles: only the host knows those.
func (d *driver) Preview(rev runtime.Revision) ([]spec.File, error) {
	m := d.machine(rev)
	g := m.guest(m.Config)
	if err := g.Check(); err != nil {
		return nil, err
	}
	settings, err := yaml.Marshal(struct {
		Config   map[string]string
		Devices  map[string]map[string]string
		Profiles []string
	}{m.config(), m.devices(), m.profiles()})
	files := []spec.File{{Path: "instance.yaml", Content: settings, Mode: 0o644}}
	return append(files, cloudinit.Preview(seedOf(g, m.Config))...), err
}
