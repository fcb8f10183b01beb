package spec

import (
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

// loadReady loads a process whose ready key, on line 5, holds these keys.
func loadReady(t *testing.T, keys string) (*Workload, []*Problem) {
	t.Helper()
	text := "site: lab\nprocesses:\n  web:\n    command: [web]\n    ready: {" + keys + "}"
	site, err := Load(fstest.MapFS{mainFile: {Data: []byte(text)}}, "a", func(Context) Scope { return verbatim{} })
	if err != nil {
		t.Fatal(err)
	}
	return site.Workloads[0], site.Warnings
}

func TestReadyTakesASchemeHeadersAndRepeats(t *testing.T) {
	w, warnings := loadReady(t, `port: 443, scheme: https, headers: {host: shop.example, x-token: "a b\n"}, interval: 5s, failures: 2`)
	want := Ready{
		Port: 443, Path: "/", HTTPS: true, Headers: map[string]string{"Host": "shop.example", "X-Token": "a b"},
		Timeout: time.Minute, Interval: 5 * time.Second, Failures: 2,
	}
	if w.Err != nil || len(warnings) > 0 || !reflect.DeepEqual(w.Rules.Ready, want) {
		t.Errorf("got %+v, %v, %v", w.Rules.Ready, w.Err, warnings)
	}
}

func TestReadyRefusesWhatCannotBeSentOrRepeated(t *testing.T) {
	for keys, want := range map[string]string{
		`scheme: https`:                                 "no port",
		`headers: {A: b}`:                               "no port",
		`port: 1, scheme: ftp`:                          "scheme cannot be",
		`port: 1, headers: {"X Token": a}`:              `cannot be called "X Token"`,
		`port: 1, headers: {Host: a, host: b}`:          "Host is written twice",
		`port: 1, headers: {A: "b\r\nC: d"}`:            "line break",
		`port: 1, headers: {Host: "https://a.example"}`: "without a scheme",
		`port: 1, interval: 0s`:                         "shorter than 100ms",
		`port: 1, failures: 0`:                          "failures cannot be 0",
	} {
		w, _ := loadReady(t, keys)
		if problems := Problems(w.Err); len(problems) != 1 || problems[0].Line != 5 || !strings.Contains(problems[0].Message, want) {
			t.Errorf("%s: got %v, want %q", keys, w.Err, want)
		}
	}
}

func TestOnUnreadyWarnsOfACommandThatIsNotRunAgain(t *testing.T) {
	for keys, want := range map[string]int{`exec: [ok]`: 1, `exec: [ok], interval: 5s`: 0, `exec: [ok], port: 80`: 0} {
		if w, warnings := loadReady(t, keys+"}\n    on_unready: restart\n    environment: {"); w.Err != nil || len(warnings) != want {
			t.Errorf("%s: got %v, %v", keys, w.Err, warnings)
		}
	}
}

func TestReadyWarnsOfRepeatsWithNothingToRepeat(t *testing.T) {
	for keys, want := range map[string]int{`log: up, interval: 5s`: 1, `exec: [ok], failures: 2`: 1, `exec: [ok], interval: 5s, failures: 2`: 0} {
		if w, warnings := loadReady(t, keys); w.Err != nil || len(warnings) != want {
			t.Errorf("%s: got %v, %v", keys, w.Err, warnings)
		}
	}
}
