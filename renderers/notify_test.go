package renderers_test

import (
	"fmt"
	"strings"
	"testing"

	"refit/internal/secret"
	"refit/renderers"
	"refit/spec"
)

// sealed returns a key file, and a line of vars in which hook is encrypted to it.
func sealed(t *testing.T, value string) (keyFile, vars string) {
	keyFile, public := newKey(t)
	text, err := secret.Encrypt(value, []string{public})
	equal(t, err, nil)
	return keyFile, "vars: {hook: !age " + strings.TrimPrefix(text, "!age ") + "}\n"
}

func targets(site *renderers.Site) (all []string) {
	for _, target := range site.Notify.Targets {
		all = append(all, fmt.Sprint(target.URL, target.Command, target.On, target.Secret))
	}
	return all
}

func TestNotifyJoinsTheListsOfAllFilesAndChangesNoHash(t *testing.T) {
	site := render(t, container("")+`notify:
  - {url: "https://example.com/{{ inventory_hostname }}", on: changed}
-- refit.d/page.yaml --
notify: {command: page --loud}
`)
	equal(t, targets(site), []string{"https://example.com/node1[] [changed] false", "[page --loud] [failed rolled_back unready recovered] false"})
	equal(t, find(t, site, "web").Hash, web(t, container("")).Hash)
}

func TestAWrongNotifyTargetIsNamedByItsPlaceAndNeverQuoted(t *testing.T) {
	for target, words := range map[string]string{
		"{url: example.com/token}":          "not an HTTP address",
		"{url: 'http://a b/token'}":         "not an HTTP address",
		"{url: ''}":                         "not an HTTP address",
		"{command: []}":                     "command is empty",
		"{on: [failed]}":                    "needs one of url, command",
		"{url: 'http://a', command: [b]}":   "keep one",
		"{url: 'http://a', on: [rollback]}": "rolled_back",
	} {
		problems := problemsOf(renderers.Render(directory("notify:\n  - "+target), testHost))
		if oneProblem(t, problems, "refit.yaml:3", words); strings.Contains(lines(problems), "token") {
			t.Error(lines(problems))
		}
	}
}

func TestANotifyURLMayBeASecretAndOneThatFailsHoldsUpNothing(t *testing.T) {
	const both = "notify: [{url: '{{ hook }}', on: failed}, {url: 'http://plain', on: failed}]\n"
	key, vars := sealed(t, "https://example.com/token")
	otherKey, noURL := sealed(t, "token")
	plain := []string{"http://plain[] [failed] false"}
	for name, c := range map[string]struct {
		key, vars string
		want      []string
		warns     bool
	}{
		"with the key":     {key, vars, append([]string{"https://example.com/token[] [failed] true"}, plain...), false},
		"without a key":    {"", vars, plain, false},
		"with another key": {otherKey, vars, plain, true},
		"with no URL":      {otherKey, noURL, plain, true},
	} {
		t.Run(name, func(t *testing.T) {
			site, err := renderers.RenderWithKey(directory(c.vars+both), testHost, c.key)
			equal(t, err, nil)
			equal(t, targets(site), c.want)
			equal(t, site.Notify.Sealed, c.key == "")
			if equal(t, len(site.Warnings) > 0, c.warns); strings.Contains(lines(site.Warnings), "token") {
				t.Error(lines(site.Warnings))
			}
		})
	}
	oneProblem(t, render(t, vars+"notify: {command: [page, '{{ hook }}']}").Warnings, "refit.yaml:3", "every user of the host")
}

func TestAProbesHeaderMayBeASecret(t *testing.T) {
	key, vars := sealed(t, "token")
	site, err := renderers.RenderWithKey(directory(vars+container("ready: {port: 80, path: /, headers: {Authorization: 'Basic {{ hook | b64encode }}'}}")), testHost, key)
	equal(t, problemsOf(site, err), []*spec.Problem(nil))
	w := find(t, site, "web")
	equal(t, w.Rules.Ready.Headers["Authorization"], "Basic dG9rZW4=")
	equal(t, strings.Contains(fmt.Sprint(w.Shown().Rules), "dG9rZW4"), false)
	equal(t, strings.Contains(renderers.Redactor(w)("got dG9rZW4="), "dG9rZW4"), false)
}
