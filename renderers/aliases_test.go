package renderers_test

import (
	"strings"
	"testing"
)

func TestUsingAStartFirstContainerByAnAliasGetsAWarning(t *testing.T) {
	warnings := func(app, proxy string) string {
		return lines(render(t, "containers:\n  proxy: {image: a, "+proxy+"}\n  app: {image: a, "+app+"}\n").Warnings)
	}
	const startFirst = "rollout: {order: start-first}, networks: {default: {aliases: [api]}}"
	conf := func(text string) string { return `files: {/nginx.conf: {content: "` + text + `"}}` }
	for proxy, want := range map[string]string{
		conf("proxy_pass http://app;"):                  "app in /nginx.conf",
		conf("upstream all { server app; }"):            "app in /nginx.conf",
		conf(`fastcgi_pass api:9000;\r\n`):              "api in /nginx.conf",
		"environment: {BACKEND_HOST: app}":              "app in the variable BACKEND_HOST",
		"command: [proxy, '--to', 'u:secret@app:8000']": "app in its command",
	} {
		if got := warnings(startFirst, proxy); !strings.Contains(got, "refit.yaml:3") || !strings.Contains(got, want) || !strings.Contains(got, "write lab-app there") {
			t.Errorf("%s: got %q, want %q", proxy, got, want)
		}
		equal(t, warnings("", proxy), "")
	}
	for _, proxy := range []string{
		conf("proxy_pass http://lab-app:8000;"),
		conf("upstream app { server lab-app:8000; } proxy_pass http://app;"),
		conf("root /app; image app:12.1; user app; http://app.example; http://my-app:80"),
	} {
		equal(t, warnings(startFirst, proxy), "")
	}
	equal(t, warnings(startFirst+", container_name: app", conf("proxy_pass http://app;")), "")
}
