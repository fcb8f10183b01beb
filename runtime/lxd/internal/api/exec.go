package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"refit/runtime"
	"refit/runtime/internal/tail"
)

// Exec runs a command as root in a running container.
func Exec(ctx context.Context, name string, command []string) (runtime.Result, error) {
	answer, err := send(ctx, http.MethodPost, containerPath(name)+"/exec", struct {
		Command []string `json:"command"`
		Record  bool     `json:"record-output"`
	}{command, true})
	if err != nil {
		return runtime.Result{}, err
	}
	o, runErr := awaitCommand(ctx, answer.Operation)
	if o.Metadata.ExitCode == nil {
		return runtime.Result{}, cmp.Or(runErr, errNoExitCode)
	}
	var output tail.Buffer
	for _, stream := range []string{"1", "2"} {
		if path := o.Metadata.Output[stream]; path != "" {
			if err := takeRecord(ctx, path, &output); err != nil {
				return runtime.Result{}, err
			}
		}
	}
	return runtime.Result{ExitCode: *o.Metadata.ExitCode, Output: string(output)}, runErr
}

var errNoExitCode = failed("the command ended with no exit code")

// awaitCommand is await for an operation whose exit code is wanted even if it fails.
func awaitCommand(ctx context.Context, address string) (Operation, error) {
	o, err := await(ctx, address)
	// The exit codes 126 and 127 fail the operation, and some releases then answer the wait with nothing else.
	if _, refused := errors.AsType[*Error](err); refused && !o.Ended() {
		o, _ = get[Operation](ctx, address) // without it, the error alone speaks
	}
	return o, err
}

// takeRecord copies a stream's record to output and deletes it, or each probe would leave two files on the host.
func takeRecord(ctx context.Context, path string, output *tail.Buffer) error {
	body, err := open(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(output, body); err != nil {
		return unavailable(ctx, err)
	}
	return do(ctx, http.MethodDelete, path, nil)
}
