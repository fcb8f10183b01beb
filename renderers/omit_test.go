package renderers_test

import (
	"testing"

	"refit/renderers"
)

func TestOmitCountsAsNotWritten(t *testing.T) {
	const preset = "presets:\n  base: {user: app, environment: {A: a}, labels: {l: x}, files: {/f: {content: base}}}\n"
	for _, c := range []struct{ with, without string }{
		{`pid: "{{ nope | default(omit) }}"`, ""},
		{`privileged: "{% if true %}{{ omit }}{% endif %}"`, ""},
		{`enabled: "{{ omit }}"`, ""},
		{`user: "{{ omit }}"`, ""},
		{`healthcheck: "{{ omit }}"`, ""},
		{`ulimits: "{{ omit }}"`, ""},
		{`extra_hosts: "{{ omit }}"`, ""},
		{`environment: "{{ omit }}"`, ""},
		{`environment: {A: "{{ omit }}", B: "{{ omit }}", C: c}`, "environment: {C: c}"},
		{`environment: "{{ {'A': omit, 'B': omit, 'C': 'c'} }}"`, "environment: {C: c}"},
		{`environment: ["{{ omit }}", C=c]`, "environment: {C: c}"},
		{`labels: {l: "{{ omit }}", m: "{{ omit }}"}`, ""},
		{`command: [a, "{{ omit }}", b]`, "command: [a, b]"},
		{`volumes: "{{ ['/a:/a', omit] }}"`, "volumes: [/a:/a]"},
		{`healthcheck: "{{ {'test': 'true', 'retries': omit} }}"`, "healthcheck: {test: 'true'}"},
		{`files: {/f: "{{ omit }}", /g: "{{ omit }}"}`, ""},
		{`files: {/f: {source: "{{ omit }}"}, /g: {template: "{{ omit }}", content: g, mode: "{{ omit }}"}}`, "files: {/g: {content: g}}"},
	} {
		t.Run(c.with, func(t *testing.T) {
			equal(t, web(t, preset+container("extends: base\n"+c.with)).Hash, web(t, preset+container("extends: base\n"+c.without)).Hash)
		})
	}
}

func TestOmitIsNoText(t *testing.T) {
	for _, keys := range []string{`files: {/f: {content: "{{ omit }}"}}`, `environment: {A: "a{{ omit }}"}`} {
		oneProblem(t, problemsOf(renderers.Render(directory(container(keys)), testHost)), "refit.yaml:5", "omit cannot be printed")
	}
}
