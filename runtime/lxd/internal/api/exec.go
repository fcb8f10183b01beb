package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"refit/runtime"
	"refit/runtime/internal/tail"
)

// Exec runs a command as root in a running container.
func Exec(ctx context.Context, name string, command []string) (runtime.Result, error) {
	metadata, runErr := change(ctx, http.MethodPost, containerPath(name)+"/exec", struct {
		Command []string `json:"command"`
		Record  bool     `json:"record-output"`
	}{command, true})
	var ended struct {
		Return int `json:"return"`
		// Output has the path of each stream's record.
		Output map[string]string `json:"output"`
	}
	if err := json.Unmarshal(metadata, &ended); err != nil && runErr == nil {
		return runtime.Result{}, err
	}
	var output tail.Buffer
	for _, stream := range []string{"1", "2"} {
		if path := ended.Output[stream]; path != "" {
			if err := takeRecord(ctx, path, &output); err != nil {
				return runtime.Result{}, err
			}
		}
	}
	return runtime.Result{ExitCode: ended.Return, Output: string(output)}, runErr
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
