package remote

import (
	"context"
	"fmt"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"refit/internal/boot"
)

// EnterScope moves this process out of the login's session into a unit of its own, as `systemd-run --scope` would.
// Neither logind nor a stop of sshd then ends it, or the processes that it starts. Without systemd it does nothing.
func EnterScope(ctx context.Context, site string) error {
	if !boot.BySystemd() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	manager, err := systemd.NewWithContext(ctx)
	if err != nil {
		return err
	}
	defer manager.Close()
	result := make(chan string, 1)
	start := func(properties ...systemd.Property) error {
		_, err := manager.StartTransientUnitContext(ctx, fmt.Sprintf("refit-ssh-%s-%x.scope", site, time.Now().UnixNano()), "fail", properties, result)
		return err
	}
	properties := []systemd.Property{
		systemd.PropDescription("refit deploy --ssh of site " + site),
		systemd.PropPids(0), // the sender
		// So at shutdown, its processes are stopped in their order first.
		systemd.PropBefore("refit-processes.service"),
		{Name: "TasksMax", Value: dbus.MakeVariant(^uint64(0))},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}
	// Newer systemd stops a whole scope when one process runs out of memory. Older ones neither do that nor know the property.
	survive := systemd.Property{Name: "OOMPolicy", Value: dbus.MakeVariant("continue")}
	if err = start(append(properties, survive)...); err != nil {
		err = start(properties...)
	}
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case job := <-result:
		if job != "done" {
			return fmt.Errorf("systemd's job ended as %q", job)
		}
		return nil
	}
}
