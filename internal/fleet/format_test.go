package fleet

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"refit/spec"
)

// pinned fails if a value would be written differently, or would not be read back whole.
func pinned[T any](t *testing.T, value T, text string) {
	t.Helper()
	var read T
	if err := json.Unmarshal([]byte(text), &read); err != nil || !reflect.DeepEqual(read, value) {
		t.Errorf("%s reads as %+v (%v)", text, read, err)
	}
	if written := string(encode(value)); written != text {
		t.Errorf("%+v is written as\n%s, not\n%s", value, written, text)
	}
}

func TestFormatOneOfValues(t *testing.T) {
	noon := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	failure := Failure{Hash: "3fa9", Reason: "exited", Output: []string{"no"}, Config: "c"}
	pinned(t, Revision{7, noon, "ann@desk", "8b07", "UP", 5}, `{"number":7,"time":"2026-01-02T12:00:00Z","by":"ann@desk","digest":"8b07","upload":"UP","restores":5}`)
	pinned(t, manifest{[]string{"a"}, true, map[string]outline{"web": {"d", 6, 3, 1, 2, true, []string{"c"}}}},
		`{"hosts":["a"],"prune":true,"workloads":{"web":{"digest":"d","since":6,"hosts":3,"slots":1,"replicas":2,"awaited":true,"failing":["c"]}}}`)
	pinned(t, slot{"a"}, `{"host":"a"}`)
	pinned(t, Halt{7, failure, true, true}, `{"revision":7,"hash":"3fa9","reason":"exited","output":["no"],"config":"c","resumed":true,"first":true}`)
	pinned(t, Placement{Abandoned, spec.KindVM, 64, &failure, 7},
		`{"stage":"failed","kind":"vm","memory":64,"failure":{"hash":"3fa9","reason":"exited","output":["no"],"config":"c"},"revision":7}`)
	pinned(t, []Stage{Building, Built, Leaving, Fenced, Ended}, `["building","built","leaving","fenced","ended"]`)
	pinned(t, []Health{{New, 7}, {Stable, 7}, {Crashed, 7}, {Down, 7}},
		`[{"state":"new","revision":7},{"state":"stable","revision":7},{"state":"crashed","revision":7},{"state":"down","revision":7}]`)
	pinned(t, request{true, "0", 9}, `{"pushed":true,"slot":"0","as_of":9}`)
	pinned(t, []string{healthFolder, requestFolder, troubleFolder, keptSlotFolder, coordinatorFolder},
		`["live/agents/unshared/health/","live/agents/unshared/requests/","live/agents/unshared/trouble/","live/agents/kept/","agents/coordinator"]`)
	pinned(t, service{6, true}, `{"since":6,"ready":true}`)
	pinned(t, order{noon, "ann"}, `{"time":"2026-01-02T12:00:00Z","by":"ann"}`)
	pinned(t, contact{"M", noon, 9, true}, `{"machine":"M","time":"2026-01-02T12:00:00Z","free_memory":9,"fenced":true}`)
	pinned(t, holder{"a", "web"}, `{"host":"a","workload":"web"}`)
	pinned(t, identity{"M", 4}, `{"machine":"M","lease":4}`)
	pinned(t, []Progress{Done, Working, Queued, Waiting, Held, Failed}, `["done","working","queued","waiting","held","failed"]`)
	pinned(t, Report{7, []Row{{"web", spec.KindVM, "ready", Done, "1", "2", "why", []string{"10.0.0.1"}, false}}, map[string]Offer{"db": {spec.KindVM, 1, []string{"disk"}, "full"}}, "bad", ""},
		`{"revision":7,"workloads":[{"name":"web","kind":"vm","state":"ready","progress":"done","desired":"1","running":"2","reason":"why","addresses":["10.0.0.1"]}],`+
			`"offers":{"db":{"kind":"vm","memory":1,"data":["disk"],"unfit":"full"}},"error":"bad"}`)
	pinned(t, Row{Name: "backup", Manual: true}, `{"name":"backup","kind":"","state":"","progress":"","manual":true}`)
}

func TestFormatOneOfWhatFollowsALossInEtcd(t *testing.T) {
	pinned(t, Report{Revision: 4, AheadOf: "1-5550"}, `{"revision":4,"workloads":null,"ahead_of":"1-5550"}`)
	pinned(t, repeat{Checkout: "1-5550"}, `{"checkout":"1-5550","time":"0001-01-01T00:00:00Z"}`)
	pinned(t, recovery{2, moment{1, 90}, 7}, `{"epoch":2,"from":{"epoch":1,"revision":90},"began":7}`)
	pinned(t, []string{recoveryKey, recalledKey, recalledDrainFolder, memoryFile}, `["live/agents/recovery","agents/recalled","live/agents/drains/","seen.json"]`)
	pinned(t, memory{"a", "M", 8, snapshot{9, map[string]entry{"k": {"v", 5, 3}}, 10}, snapshot{Revision: 6}, Revision{Number: 1}, []string{"1-"}, nil},
		`{"host":"a","machine":"M","contact":8,"live":{"revision":9,"keys":{"k":{"value":"v","version":5,"created":3}},"orders":10},"addresses":{"revision":6},`+
			`"taken":{"number":1,"time":"0001-01-01T00:00:00Z","by":"","digest":"","upload":""},"known":["1-"]}`)
}

func TestFormatOneOfKeysAndOfAHostsAssignment(t *testing.T) {
	var v view
	for key, value := range map[string]string{
		"live/orders/head":                  `{"number":7,"upload":"UP"}`,
		"live/orders/drains/a%2Fb":          `{}`,
		"live/agents/scheduled":             `7`,
		"live/agents/slots/web/0":           `{"host":"a/b"}`,
		"live/agents/halts/_bridges/a%2Fb":  `{"resumed":true}`,
		"live/agents/placements/web/a%2Fb":  `{"stage":"built","kind":"vm"}`,
		"live/agents/services/web/c":        `{"since":6,"ready":true}`,
		"live/agents/dependencies/web":      `{"since":6,"ready":true}`,
		"hosts/a%2Fb/alive":                 `"M"`,
		"hosts/a%2Fb/contact":               `{}`,
		"hosts/a%2Fb/report":                `{"revision":7}`,
		"live/agents/from-a-later-release/": `?`,
	} {
		if err := v.apply(key, []byte(value), 9); err != nil {
			t.Fatal(key, err)
		}
	}
	if !v.current("a/b") || !v.drains["a/b"].exists() || !v.contacts["a/b"].exists() {
		t.Errorf("the host's keys were not read: %+v", v)
	}
	if got := root + v.head.value.uploads() + numbered(revisionFolder, 7) + addressFolder; got != "/refit/1/uploads/0000000007/UP/revisions/0000000007agents/addresses/" {
		t.Errorf("the folders are %s", got)
	}

	home := filepath.Join(t.TempDir(), "_fleet", "lab")
	file := `{"format":1,"data":{"revision":7,"checkout":"7-5550","terms":{"_bridges":{"resumed":true},
		"web":{"replicas":true,"placement":{"stage":"built","kind":"vm"},"placement_version":9,"slot":9,"started":true,"ready":true}}}}`
	if err := errors.Join(os.MkdirAll(home, 0o700), os.WriteFile(filepath.Join(home, "standing.json"), []byte(file), 0o600)); err != nil {
		t.Fatal(err)
	}
	want := schedule{&v, manifest{Workloads: map[string]outline{"web": {Since: 6, Replicas: 1}}}}.assignment("a/b")
	if got, err := AssignmentOf(filepath.Join(home, "site")); err != nil || !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v (%v), want %+v", got, err, want)
	}
}
