package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"refit/agent/internal/event"
	"refit/internal/wait"
	"refit/renderers"
)

const (
	// longestQueue bounds the messages that wait for one target.
	longestQueue = 100
	mostTries    = 7
	tryTimeout   = 10 * time.Second
	// closeTimeout is how long a refit that is ending waits for its messages.
	closeTimeout = 3 * time.Second
)

// backoff spreads the tries over about a minute.
var backoff = wait.Backoff{First: time.Second, Max: time.Minute}

// outbox sends each target its messages in order. A target that is slow delays no other.
type outbox struct {
	log *event.Log
	// deliver makes one try.
	deliver func(ctx context.Context, target renderers.NotifyTarget, body []byte) *failure
	ctx     context.Context
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu sync.Mutex
	// queues has one for each target that is being sent to.
	queues map[string]*queue
}

type queue struct {
	messages []message
	dropped  int
}

func newOutbox(log *event.Log, dir string) *outbox {
	o := &outbox{log: log, queues: map[string]*queue{}}
	o.ctx, o.cancel = context.WithCancel(context.Background())
	o.deliver = func(ctx context.Context, target renderers.NotifyTarget, body []byte) *failure {
		if target.Command != nil {
			return run(ctx, target, body, dir)
		}
		return post(ctx, target, body)
	}
	return o
}

// add never blocks. A full queue loses its oldest message, so that the target ends up knowing how things stand.
func (o *outbox) add(target renderers.NotifyTarget, m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	key := fmt.Sprintf("%q %q", target.URL, target.Command)
	q := o.queues[key]
	if q == nil {
		q = &queue{}
		o.queues[key] = q
		o.senders.Go(func() { o.drain(key, target) })
	}
	if q.messages = append(q.messages, m); len(q.messages) > longestQueue {
		q.messages, q.dropped = q.messages[1:], q.dropped+1
	}
}

// drain sends until the queue is empty.
func (o *outbox) drain(key string, target renderers.NotifyTarget) {
	for {
		o.mu.Lock()
		q := o.queues[key]
		if len(q.messages) == 0 || o.ctx.Err() != nil {
			delete(o.queues, key)
			o.mu.Unlock()
			if lost := q.dropped + len(q.messages); lost > 0 {
				o.log.Emitf(event.Held, "the notify target at %s did not keep up, and missed %d more of its events", target.Pos, lost)
			}
			return
		}
		m := q.messages[0]
		q.messages = q.messages[1:]
		o.mu.Unlock()
		if f := o.send(target, m); f != nil {
			o.log.Emitf(event.Held, "the notify target at %s missed the event %s of %s: %s", target.Pos, m.Event, cmp.Or(m.Workload, "the directory"), f.text)
		}
	}
}

// send returns the last failure if no try succeeded.
func (o *outbox) send(target renderers.NotifyTarget, m message) *failure {
	body, _ := json.Marshal(m) // it has only text and a time
	body = append(body, '\n')
	for try := 0; ; try++ {
		ctx, cancel := context.WithTimeout(o.ctx, tryTimeout)
		f := o.deliver(ctx, target, body)
		if f != nil && ctx.Err() != nil {
			f = &failure{text: "it did not answer in time"}
		}
		cancel()
		if f == nil || f.final || try+1 == mostTries || !wait.Sleep(o.ctx, max(backoff.Delay(try), min(f.retryAfter, backoff.Max))) {
			return f
		}
	}
}

func (o *outbox) close() {
	defer o.cancel()
	defer time.AfterFunc(closeTimeout, o.cancel).Stop()
	o.senders.Wait()
}
