package renderers_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/schema"

	"refit/renderers"
)

func TestALimitThatDockerWouldRefuseIsAnErrorInTheDirectory(t *testing.T) {
	for _, c := range []struct{ keys, place, words string }{
		{"memswap_limit: 1g", "5:20", "set a mem_limit"},
		{"memswap_limit: 1g\nmem_limit: 2g", "5:20", "no larger"},
		{"memswap_limit: -2", "5:20", "no size"},
		{"mem_reservation: 2g\nmem_limit: 1g", "5:22", "lower it"},
		{"oom_score_adj: 1001", "5:20", "-1000 to 1000"},
		{"cpu_shares: -1", "5:17", "from 2"},
		{"cpuset: all", "5:13", "such as 0-3"},
		{"cpuset: 3-1", "5:13", "write 1-3"},
		{"mac_address: 02:42", "5:18", "no unicast MAC"},
		{"mac_address: 02:42:00:00:00:01\nnetwork_mode: host", "5:18", "remove mac_address"},
		{"networks: {a: {mac_address: 02:42:00:00:00:01}}", "5:20", "beside networks"},
	} {
		oneProblem(t, problemsOf(renderers.Render(directory(container(c.keys)), testHost)), "refit.yaml:"+c.place, c.words)
	}
}

func TestNoComposeKeyIsTakenForASlip(t *testing.T) {
	var compose struct {
		Defs map[string]struct{ Properties map[string]json.RawMessage } `json:"$defs"`
	}
	equal(t, json.Unmarshal([]byte(schema.Schema), &compose), nil)
	service, network := container("KEY: 1"), container("networks: [a]")+"networks: {a: {KEY: 1}}"
	for definition, archive := range map[string]string{"container_spec": service, "workload_spec": service, "service": service, "network": network} {
		if len(compose.Defs[definition].Properties) == 0 {
			t.Errorf("Compose's schema has no %s", definition)
		}
		for key := range compose.Defs[definition].Properties {
			fsys := directory(strings.Replace(archive, "KEY", key, 1))
			if text := lines(problemsOf(renderers.Render(fsys, testHost))); strings.Contains(text, "unknown key") {
				t.Error(text)
			}
		}
	}
}

func TestAFileInsideAReadOnlyMountGetsAWarning(t *testing.T) {
	const file = "files: {/etc/app/conf.d/a: {content: x}}\n"
	for _, mounts := range []string{"volumes: [/srv/app:/etc/app:ro]", "volumes: [conf:/etc/app:ro]"} {
		oneProblem(t, render(t, container(file+mounts)).Warnings, "refit.yaml:5:13", `already has "conf.d/a"; create it there`)
	}
	for _, mounts := range []string{"volumes: [/srv/app:/etc/app]", "volumes: [/srv/app:/etc/app:ro]\ntmpfs: /etc/app/conf.d", "volumes: [/srv/app:/etc/ap:ro]"} {
		equal(t, lines(render(t, container(file+mounts)).Warnings), "")
	}
}

func TestAHealthCheckWrittenAsInADockerfileGetsAWarning(t *testing.T) {
	oneProblem(t, render(t, container("healthcheck: {test: CMD curl localhost}")).Warnings, "refit.yaml:5:25", "remove that word")
}
