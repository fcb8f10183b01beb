package review

import (
	"strings"
	"testing"
	"testing/fstest"

	"refit/renderers"
)

func TestAMigrationIsInADiffOnlyWithAnotherImage(t *testing.T) {
	render := func(keys string) *renderers.Site {
		text := "site: shop\ncontainers: {migrate: {job: on_image_change, " + keys + "}}"
		site, err := renderers.Render(fstest.MapFS{"refit.yaml": {Data: []byte(text)}}, "host")
		if err != nil {
			t.Fatal(err)
		}
		return site
	}
	for keys, want := range map[string]bool{"image: 'app:1', user: app": false, "image: 'app:2'": true} {
		if step := newComparison(render("image: 'app:1'"), render(keys)).step("migrate"); (step != nil) != want {
			t.Errorf("with %s, the step is %+v", keys, step)
		}
	}
}

func TestADiffSaysWhichChangeOfAMachineNeedsAnInstall(t *testing.T) {
	render := func(machine string) *renderers.Site {
		text := `site: shop
bridges: {br0: {external: true, pool: 192.0.2.0/24}}
netboot: {interface: br0, kernel: /k, initrd: /i}
servers: {a: {bmc: {url: "ipmi://198.51.100.1", username: u, password: p}, mac: "00:00:5e:00:53:01", disk: {serial: A}}}
machines: {` + machine + `, servers: a, interfaces: {bridge: br0}}}`
		site, err := renderers.Render(fstest.MapFS{"refit.yaml": {Data: []byte(text)}}, "host")
		if err != nil {
			t.Fatal(err)
		}
		return site
	}
	for before, want := range map[string]bool{"db: {image: /a, user_data: x": false, "db: {image: /b": true, "old: {image: /a": true} {
		step := newComparison(render(before), render("db: {image: /a")).step("db")
		if strings.Contains(strings.Join(step.Reasons, "\n"), "--install db") != want {
			t.Errorf("after %s, the step is %+v", before, step)
		}
	}
}
