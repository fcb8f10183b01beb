package spec

import (
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

// loadRollout loads a site whose first line is its name. It returns the workload called app, and all errors and warnings.
func loadRollout(t *testing.T, text string) (site *Site, app Rules, problems []*Problem) {
	t.Helper()
	site, err := Load(fstest.MapFS{mainFile: {Data: []byte("site: lab\n" + text)}}, "a", func(Context) Scope { return verbatim{} })
	problems = Problems(err)
	for _, w := range site.Workloads {
		if problems = append(problems, Problems(w.Err)...); w.Name == "app" {
			app = w.Rules
		}
	}
	return site, app, problems
}

func expectOne(t *testing.T, text string, problems []*Problem, line int, words string) {
	t.Helper()
	if len(problems) != 1 || problems[0].Line != line || !strings.Contains(problems[0].Message, words) {
		t.Errorf("%s\ngot %v, want only %q on line %d", text, problems, words, line)
	}
}

const (
	ownOrder  = "rollout: {order: start-first}, "
	siteOrder = "\nrollout: {order: start-first}"
)

// cannotOverlap has sites whose app takes further keys in place of KEYS, and the words of each refusal.
var cannotOverlap = map[string]string{
	`containers: {app: {KEYS image: a, ports: ["8080:80"]}}`:                                                         "port 8080",
	`containers: {app: {KEYS image: a, network_mode: host}}`:                                                         "network_mode",
	`containers: {app: {KEYS image: a, network_mode: "container:vpn"}}`:                                              "network_mode",
	`containers: {app: {KEYS image: a, network_mode: "service:vpn"}, vpn: {image: a}}`:                               "network_mode",
	`containers: {app: {KEYS image: a, networks: {default: {ipv4_address: 10.0.0.5}}}}`:                              "address 10.0.0.5",
	`containers: {app: {KEYS image: a, networks: {default: {ipv6_address: "fd00::5"}}}}`:                             "address fd00::5",
	`containers: {app: {KEYS image: a, mac_address: "02:00:00:00:00:01"}}`:                                           "mac_address",
	`containers: {app: {KEYS image: a, interfaces: [{bridge: br0, address: 10.0.0.5/24}]}}` + "\nbridges: {br0: {}}": "on br0",
	`containers: {app: {KEYS image: a, ready: {port: 80, host: 127.0.0.1}}}`:                                         "`host` of `ready`",
	`containers: {app: {KEYS image: a}, side: {image: a, pid: "service:app"}}`:                                       `container "side" shares`,
	`containers: {app: {KEYS image: a}, side: {image: a, network_mode: "container:lab-app"}}`:                        `container "side" shares`,
	`processes: {app: {KEYS command: [a], ready: {port: 80}}}`:                                                       "port of `ready`",
	`vms: {app: {KEYS disk: {base: /a.qcow2}}}`:                                                                      "same disks",
	`lxd: {app: {KEYS image: a}}`:                                                                                    "same disks",
}

func TestStartFirstIsRefusedWhereTwoInstancesCannotCoexist(t *testing.T) {
	for text, words := range cannotOverlap {
		_, _, problems := loadRollout(t, strings.Replace(text, "KEYS", "\n  "+ownOrder, 1))
		expectOne(t, text, problems, 3, words)
		expectOne(t, text, problems, 3, "order: stop-first")
	}
}

func TestTheSitesOrderPassesOverWhatCannotOverlapOrHasData(t *testing.T) {
	texts := []string{
		`containers: {app: {image: a, job: once}}`,
		`containers: {app: {image: a, volumes: ["/srv/db:/data"]}}`,
		`containers: {app: {image: a, rollout: {order: stop-first}}}`,
	}
	for _, text := range append(texts, sortedKeys(cannotOverlap)...) {
		site, app, problems := loadRollout(t, strings.Replace(text, "KEYS", "", 1)+siteOrder)
		if app.StartFirst || app.Drain != 0 || len(problems)+len(site.Warnings) > 0 {
			t.Errorf("%s\ngot %+v, %v, %v", text, app, problems, site.Warnings)
		}
	}
}

func TestStartFirstAppliesWhereTwoInstancesCanCoexist(t *testing.T) {
	for _, text := range []string{
		`containers: {app: {KEYS image: a, ready: {port: 80}, container_name: app, networks: {default: {aliases: [b]}}}}`,
		`containers: {app: {KEYS image: a, ports: ["80", "8000-8010:81"]}}`,
		`containers: {app: {KEYS image: a, volumes: ["/srv:/srv:ro", "/var/run/docker.sock:/docker.sock", {type: tmpfs, target: /tmp}]}}`,
		`containers: {app: {KEYS image: a, pid: "service:db"}, db: {image: a}}`,
		`processes: {app: {KEYS command: [a], ready: {log: up}}}`,
	} {
		for _, text := range []string{strings.Replace(text, "KEYS", ownOrder, 1), strings.Replace(text, "KEYS", "", 1) + siteOrder} {
			site, app, problems := loadRollout(t, text)
			if !app.StartFirst || app.Drain != 5*time.Second || len(problems)+len(site.Warnings) > 0 {
				t.Errorf("%s\ngot %+v, %v, %v", text, app, problems, site.Warnings)
			}
		}
	}
}

func TestRolloutKeysThatAreRiskyOrIdleGetAWarning(t *testing.T) {
	for _, c := range []struct {
		text, words string
		startFirst  bool
	}{
		{`containers: {app: {` + ownOrder + `image: a, volumes: ["/srv/db:/data"]}}`, "both write to /data", true},
		{`containers: {app: {` + ownOrder + `image: a, volumes: [/cache]}}`, "both write to /cache", true},
		{`containers: {app: {` + ownOrder + `image: a, volumes: ["db:/data"]}}` + "\nvolumes: {db: {}}", "both write to /data", true},
		{`containers: {app: {` + ownOrder + `image: a, job: once}}`, "is a job", false},
		{`containers: {app: {image: a, rollout: {drain: 1s}}}`, "drain has no effect", false},
		{`containers: {app: {image: a, rollout: {drain: 1s}, network_mode: host}}` + siteOrder, "drain has no effect", false},
		{"rollout: {drain: 1s}\ncontainers: {app: {image: a}}", "drain has no effect", false},
		{"rollout: {max_unavailable: 2, monitor: 1s}\ncontainers: {app: {image: a}}", "max_unavailable in rollout has no effect", false},
	} {
		site, app, problems := loadRollout(t, c.text)
		if expectOne(t, c.text, site.Warnings, 2, c.words); len(problems) > 0 || app.StartFirst != c.startFirst {
			t.Errorf("%s\ngot %+v, %v", c.text, app, problems)
		}
	}
}

func TestAWorkloadTakesEachRolloutKeyThatItLacksFromTheSite(t *testing.T) {
	const top = "rollout: {drain: 9s, monitor: 2m, max_parallel: 3}\n"
	for own, want := range map[string][2]time.Duration{
		"":                       {9 * time.Second, 2 * time.Minute},
		"drain: 0s, monitor: 0s": {0, 0},
		"monitor: 5s":            {9 * time.Second, 5 * time.Second},
	} {
		site, app, problems := loadRollout(t, top+"containers: {app: {image: a, rollout: {order: start-first, "+own+"}}}")
		if got := [2]time.Duration{app.Drain, app.MonitorPeriod()}; got != want || site.MaxParallel != 3 || len(problems)+len(site.Warnings) > 0 {
			t.Errorf("%s: got %v, %d, %v, %v", own, got, site.MaxParallel, problems, site.Warnings)
		}
	}
	if site, app, _ := loadRollout(t, "containers: {app: {image: a}}"); app.StartFirst || app.MonitorPeriod() != time.Minute || site.MaxParallel != 0 {
		t.Errorf("the defaults are %+v, %d", app, site.MaxParallel)
	}
}

func TestBadRolloutKeysAreRefused(t *testing.T) {
	for text, words := range map[string]string{
		"rollout: {order: start_first}":                             "start-first",
		"rollout: {monitor: -1s}":                                   "monitor",
		"rollout: {order: start-first, drain: soon}":                "drain",
		"rollout: {max_parallel: 0}":                                "max_parallel cannot be 0",
		"containers: {app: {image: a, rollout: {max_parallel: 1}}}": "max_parallel",
	} {
		_, _, problems := loadRollout(t, text)
		expectOne(t, text, problems, 2, words)
	}
}
