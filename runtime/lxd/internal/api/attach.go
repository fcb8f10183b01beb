package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"

	"golang.org/x/net/websocket"
	"golang.org/x/sync/errgroup"

	"refit/runtime"
)

// Attach runs a command as root in a running container, with a websocket for each of its streams.
// The daemon kills the command when those close.
func Attach(ctx context.Context, name string, command runtime.Command) (exitCode int, err error) {
	request := struct {
		Command     []string          `json:"command"`
		Wait        bool              `json:"wait-for-websocket"`
		Interactive bool              `json:"interactive"`
		Environment map[string]string `json:"environment,omitempty"`
		Width       uint16            `json:"width,omitempty"`
		Height      uint16            `json:"height,omitempty"`
	}{Command: command.Program(), Wait: true}
	streams := []string{"control", "0", "1", "2"} // the command starts once the last is open
	outputs := map[string]io.Writer{"1": command.Stdout, "2": command.Stderr}
	if t := command.Terminal; t != nil {
		request.Interactive, request.Environment = true, map[string]string{"TERM": t.Type}
		request.Width, request.Height = t.Size.Columns, t.Size.Rows
		streams, outputs = streams[:2], map[string]io.Writer{"0": command.Stdout}
	}
	answer, err := send(ctx, http.MethodPost, containerPath(name)+"/exec", request)
	if err != nil {
		return 0, err
	}
	var begun struct {
		Metadata struct {
			Secrets map[string]string `json:"fds"`
		}
	}
	if err := json.Unmarshal(answer.Metadata, &begun); err != nil {
		return 0, err
	}

	connected, hangUp := context.WithCancel(ctx)
	defer hangUp()
	group, running := errgroup.WithContext(connected)
	sockets := map[string]*websocket.Conn{}
	for _, stream := range streams {
		if sockets[stream], err = openWebsocket(running, answer.Operation+"/websocket?secret="+url.QueryEscape(begun.Metadata.Secrets[stream])); err != nil {
			return 0, err
		}
	}
	go sendInput(sockets["0"], command.Stdin)
	if t := command.Terminal; t != nil {
		go t.Follow(running, func(size runtime.WindowSize) { sendSize(sockets["control"], size) })
	}
	var spoke atomic.Bool
	for stream, output := range outputs {
		group.Go(func() error { return receiveOutput(sockets[stream], output, command.Terminal != nil, &spoke) })
	}
	// This cannot wait for a slow reader of the output, as the daemon soon forgets an operation that has ended.
	group.Go(func() error {
		o, err := awaitCommand(running, answer.Operation)
		if o.Metadata.ExitCode == nil || *o.Metadata.ExitCode < 0 {
			return cmp.Or(err, errNoExitCode)
		}
		exitCode = *o.Metadata.ExitCode
		return nil
	})
	err = group.Wait()
	// The daemon says nothing of a program that it could not start.
	switch {
	case err != nil, spoke.Load(), exitCode != runtime.ExitNotFound && exitCode != runtime.ExitCannotRun:
		return exitCode, cmp.Or(ctx.Err(), err)
	case len(command.Args) == 0:
		return 0, runtime.ErrNoShell
	}
	_, err = fmt.Fprintf(command.Stderr, "%q was not found, or cannot be run\n", command.Args[0])
	return exitCode, err
}

// openWebsocket connects to a path of the API, until the context ends.
func openWebsocket(ctx context.Context, path string) (*websocket.Conn, error) {
	config, err := websocket.NewConfig("ws://lxd"+path, origin)
	if err != nil {
		return nil, err
	}
	conn, err := dial(ctx)
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	socket, err := websocket.NewClient(config, patientConn{conn})
	if err != nil {
		return nil, unavailable(ctx, err)
	}
	socket.PayloadType = websocket.BinaryFrame
	return socket, nil
}

// patientConn hides the failure of a short write. Otherwise the answer to an old ping, which fails once the daemon
// has hung up, would end the reading of the output that lies behind that ping.
type patientConn struct{ net.Conn }

func (c patientConn) Write(data []byte) (int, error) {
	const longestPong = 131
	n, err := c.Conn.Write(data)
	if len(data) <= longestPong {
		return len(data), nil
	}
	return n, err
}

// A stream's data comes in binary messages, and a text message is its end.

func sendInput(socket *websocket.Conn, input io.Reader) {
	_, _ = io.Copy(socket, input) // a command need not read all of it
	_ = websocket.Message.Send(socket, "")
}

// receiveOutput copies a stream to its end. The daemon ends a terminal's operation only once both sides have ended theirs.
func receiveOutput(socket *websocket.Conn, output io.Writer, terminal bool, spoke *atomic.Bool) (err error) {
	ended := false
	write := websocket.Codec{Unmarshal: func(data []byte, payloadType byte, _ any) error {
		if ended = payloadType == websocket.TextFrame; !ended {
			spoke.Store(true)
			_, err = output.Write(data)
		}
		return err
	}}
	for !ended {
		ended = write.Receive(socket, nil) != nil || ended // if the connection broke, the operation says why
	}
	if terminal {
		_ = socket.Close()
	}
	return err
}

func sendSize(control *websocket.Conn, size runtime.WindowSize) {
	_ = websocket.JSON.Send(control, struct { // the command may have ended
		Command string            `json:"command"`
		Args    map[string]string `json:"args"`
	}{"window-resize", map[string]string{"width": strconv.Itoa(int(size.Columns)), "height": strconv.Itoa(int(size.Rows))}})
}
