package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/net/websocket"
)

// WithDisk gives use the container's root disk, running or not. Paths, links and owners are as the guest sees them.
func WithDisk(ctx context.Context, name string, use func(*sftp.Client) error) error {
	body, err := open(ctx, http.MethodGet, containerPath(name)+"/sftp", http.Header{"Upgrade": {"sftp"}, "Connection": {"Upgrade"}}, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	defer context.AfterFunc(ctx, func() { _ = body.Close() })()
	conn, upgraded := body.(io.ReadWriteCloser)
	if !upgraded {
		return errors.New("LXD offers no SFTP; upgrade it to 5.0 or later")
	}
	disk, err := sftp.NewClientPipe(conn, conn)
	if err != nil {
		return unavailable(ctx, err)
	}
	defer disk.Close()
	if err = use(disk); errors.Is(err, sftp.ErrSSHFxConnectionLost) {
		return unavailable(ctx, err)
	}
	return err
}

// Watch calls changed with "" once it listens, and then with each container whose state may have changed.
// That includes those of an operation that begins or ends, if it matters.
func Watch(ctx context.Context, matters func(Operation) bool, changed func(container string)) error {
	config, err := websocket.NewConfig("ws://lxd/1.0/events?type=lifecycle,operation", origin)
	if err != nil {
		return err
	}
	conn, err := dial(ctx)
	if err != nil {
		return unavailable(ctx, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	events, err := websocket.NewClient(config, conn)
	if err == nil {
		changed("")
	}
	for err == nil {
		var event struct {
			Metadata struct {
				Action, Source string
				Operation
			}
		}
		err = websocket.JSON.Receive(events, &event)
		if o := event.Metadata.Operation; o.Type != "" && matters(o) && (o.Metadata.Progress == nil || o.Ended()) {
			for _, name := range o.Containers() {
				changed(name)
			}
		}
		switch strings.TrimPrefix(event.Metadata.Action, "instance-") {
		case "started", "stopped", "shutdown", "restarted", "paused", "resumed", "updated", "restored", "deleted":
			name, _, _ := strings.Cut(strings.TrimPrefix(event.Metadata.Source, containers+"/"), "?")
			changed(name)
		case "renamed": // its source is the new name
			changed("")
		}
	}
	return unavailable(ctx, err)
}
