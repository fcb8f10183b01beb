package ssh

import (
	"strings"
	"testing"

	"refit/test/internal/rig"
)

func TestOneDeploySetsUpSSHDASysctlAndTheWebExample_Long(t *testing.T) {
	t.Parallel()
	web, hosts := rig.NewWebOverSSH(t)
	s := &site{web, hosts, t}
	s.expectOnEach("command -v refit || echo none", "none")
	const visit = "curl -sS --cacert /etc/ssl/shop/fullchain.pem https://localhost:8443"

	s.expectActions("deploy", "sshd create", "sysctl create", "certificate create", "db create", "migrate create", "app create", "proxy create")
	s.expectLogins(keysOnly)
	s.expectOnEach("sysctl -n net.core.somaxconn", "8192")
	s.expectOnEach(visit, "Hello, visitor 1")
	s.expectActions("deploy")

	s.Edit("nginx.conf", "return 204", "return 200 edited")
	s.expectActions("deploy", "proxy reload")
	s.expectOnEach(visit+"/up", "edited")

	// An app that ends at once. It starts first, so the old one never stops, and nothing has to be rolled back.
	const since = "docker events --since=$(cat /run/since) --until=$(date +%s.%N) --filter=event=create | wc -l"
	s.onEach("date +%s.%N >/run/since")
	s.Edit("refit.yaml", "    on_unready: restart\n", "    on_unready: restart\n    command: [gunicorn, missing:app]\n")
	s.expectResults(1, "deploy", "failed", "not touched", "not touched")
	for i, created := range strings.Split(s.onEach(since), ", ") {
		expect(t, s.Nodes[i].Name+" has had a container created", created != "0", i == 0)
	}
	s.expectOnEach(visit, "Hello, visitor 2")
}
