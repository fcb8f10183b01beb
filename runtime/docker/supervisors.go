package docker

import (
	"context"
	"os"

	"refit/internal/foreign"
	"refit/runtime"
)

var _ runtime.UnitFinder = (*driver)(nil)

func (d *driver) RivalUnits(ctx context.Context, rev runtime.Revision) []runtime.RivalUnit {
	wanted, err := definition(rev)
	if err != nil {
		return nil
	}
	var rivals []runtime.RivalUnit
	for _, s := range foreign.UnitsNaming(os.DirFS("/"), (&engine{site: d.site}).realName(rev.Name, wanted)) {
		if !s.Active && s.Kolla { // it may be waiting to be restarted
			unit, err := foreign.ReadUnit(ctx, s.Unit)
			s.Active = err == nil && unit.Running
		}
		if s.Active {
			rivals = append(rivals, runtime.RivalUnit{Name: s.Unit, Command: s.Command, EndsWithAdoption: s.Kolla})
		}
	}
	return rivals
}
