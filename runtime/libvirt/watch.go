package libvirt

import (
	"cmp"
	"context"
	"strings"
	"time"

	virt "github.com/digitalocean/go-libvirt"
)

// subscribeTimeout is how long a watch that is no longer wanted waits for libvirtd's answer.
const subscribeTimeout = 2 * time.Second

// Watch reports the lifecycle events of the site's domains. It hangs up only between requests, and never
// unsubscribes: libvirtd 9.0 can crash when a client hangs up while its subscriptions change.
func (d *driver) Watch(ctx context.Context, changed func(name string)) error {
	connection, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(subscribeTimeout, hangUp) })()
	err := d.use(connection, func(e *engine) error {
		events, err := e.LifecycleEvents(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, hangUp)()
		changed("")
		for event := range events {
			if name, ours := strings.CutPrefix(event.Dom.Name, domainName(d.site, "")); ours {
				name, _, _ = strings.Cut(name, spareMark)
				changed(name)
			}
		}
		return virt.ErrInterrupted
	})
	return cmp.Or(ctx.Err(), err)
}
