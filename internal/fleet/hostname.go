package fleet

import (
	"context"

	"refit/internal/statefile"
)

// GoBy sets the name under which the host is to be a member. It must come before Run.
func (m *Member) GoBy(host string) { m.host = host }

// LastName is the name under which the fleet last heard from this machine, or "". It asks etcd
// only if the machine has been a member.
func (m *Member) LastName(ctx context.Context) (string, error) {
	self, _ := statefile.Read[identity](m.home.Path(identityFile)) // Run deals with one that is damaged
	if self.Machine == "" {
		return "", nil
	}
	f, err := Connect(ctx, m.options)
	if err != nil {
		return "", err
	}
	defer f.Close()
	now, err := f.read(ctx, hostFolder)
	if err != nil {
		return "", err
	}
	var name string
	var heard int64
	for host, last := range now.contacts {
		if last.value.Machine == self.Machine && last.version > heard {
			name, heard = host, last.version
		}
	}
	return name, nil
}
