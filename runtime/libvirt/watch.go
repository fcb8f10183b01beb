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

// Watch reports the lifecycle events of the site's domains, and those of their jobs. It hangs up only between
// requests, and never unsubscribes: libvirtd 9.0 can crash when a client hangs up while its subscriptions change.
func (d *driver) Watch(ctx context.Context, changed func(name string)) error {
	connection, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(subscribeTimeout, hangUp) })()
	err := d.use(connection, func(e *engine) error {
		events, err := e.LifecycleEvents(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		// A live migration, save or dump shows in its first pass over the memory, and a block job once it is ready.
		passes, err := e.SubscribeEvents(context.WithoutCancel(ctx), virt.DomainEventIDMigrationIteration, nil)
		if err != nil {
			return err
		}
		blockJobs, err := e.SubscribeEvents(context.WithoutCancel(ctx), virt.DomainEventIDBlockJob, nil)
		if err != nil {
			return err
		}
		defer context.AfterFunc(ctx, hangUp)()
		changed("")
		// Each channel is read until the end of the connection closes it, or its sender would never end.
		for events != nil || passes != nil || blockJobs != nil {
			var dom virt.Domain
			select {
			case event, open := <-events:
				if dom = event.Dom; !open {
					events = nil
				}
			case event, open := <-passes:
				if pass, ok := event.(*virt.DomainEventCallbackMigrationIterationMsg); ok && pass.Iteration == 1 {
					dom = pass.Dom
				} else if !open {
					passes = nil
				}
			case event, open := <-blockJobs:
				if job, ok := event.(*virt.DomainEventCallbackBlockJobMsg); ok {
					dom = job.Msg.Dom
				} else if !open {
					blockJobs = nil
				}
			}
			if name, ours := strings.CutPrefix(dom.Name, domainName(d.site, "")); ours {
				name, _, _ = strings.Cut(name, spareMark)
				changed(name)
			}
		}
		return virt.ErrInterrupted
	})
	return cmp.Or(ctx.Err(), err)
}
