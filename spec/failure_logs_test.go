package spec

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFailureLogsNameFilesThatRefitCanRead(t *testing.T) {
	const (
		process   = "processes:\n  web:\n    command: [web]"
		container = "containers:\n  web:\n    image: web"
		vm        = "vms:\n  web:\n    image: /web.qcow2"
	)
	for _, c := range []struct {
		workload, written string
		want              []string
		problem           string
	}{
		{process, "[./a, a, $REFIT_DATA/b, /var//c]", []string{"a", "$REFIT_DATA/b", "/var/c"}, ""},
		{process, "[$HOME/a]", nil, "$HOME is not filled in"},
		{container, "[a]", nil, "not an absolute path"},
		{container, "[/var/log/]", nil, "does not name one file"},
		{container, "[/var/log/*.log]", nil, "does not name one file"},
		{vm, "[/a]", nil, "cannot read a VM's files"},
	} {
		text := fmt.Sprintf("site: lab\n%s\n    failure_logs: %s", c.workload, c.written)
		site, err := Load(fstest.MapFS{mainFile: {Data: []byte(text)}}, "a", func(Context) Scope { return verbatim{} })
		if err != nil {
			t.Fatal(err)
		}
		w := site.Workloads[0]
		if said := fmt.Sprint(w.Err); c.problem != "" && (!strings.Contains(said, ":5:") || !strings.Contains(said, c.problem)) ||
			c.problem == "" && (w.Err != nil || !slices.Equal(w.Rules.FailureLogs, c.want)) {
			t.Errorf("%s: got %q and %v", c.written, w.Rules.FailureLogs, w.Err)
		}
	}
}
