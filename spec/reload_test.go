package spec

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func TestAReloadThatIsNoSignalIsToldWhatToWrite(t *testing.T) {
	load := func(written string) *Workload {
		text := "site: lab\npresets: {p: {reload: SIGHUP}}\ncontainers:\n  web: {extends: p, image: web, reload: " + written + "}"
		site, err := Load(fstest.MapFS{mainFile: {Data: []byte(text)}}, "a", func(Context) Scope { return verbatim{} })
		if err != nil {
			t.Fatal(err)
		}
		return site.Workloads[0]
	}
	for written, want := range map[string]string{
		"true": "`reload: SIGHUP`", "nginx -s reload": "`reload: {exec: [nginx, -s, reload]}`", "false": "`reload: ~`",
	} {
		if said := fmt.Sprint(load(written).Err); !strings.Contains(said, want) {
			t.Errorf("%s: %s", written, said)
		}
	}
	if w := load("~"); w.Err != nil || w.Rules.Reload != nil {
		t.Errorf("got %+v and %v", w.Rules.Reload, w.Err)
	}
}
