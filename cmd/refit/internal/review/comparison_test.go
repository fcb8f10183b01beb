package review

import (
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
