package renderers_test

import (
	"strings"
	"testing"

	"refit/renderers"
	"refit/spec"
)

// system is an archive with one system workload, web, that has these keys. They start on line 4.
func system(keys string) string {
	return "system:\n  web:\n    " + strings.ReplaceAll(keys, "\n", "\n    ") + "\n"
}

// A change to these would restart sshd on every host that upgrades.
func TestASystemWorkloadsHashNeverChanges(t *testing.T) {
	equal(t, web(t, system("unit: ssh\nfiles: {/etc/a: {content: a, owner: 'root:adm'}, /etc/b: {content: b, mode: '0600', owner: 5}}")).Hash, "679b92a8179b952bd901fb271fdde2c8d3e7762f586d270297560ba7d37adea8")
	equal(t, web(t, system("apply: [sysctl, --system]")).Hash, "316bcc2faafb7893b93c48902d1ae1ad61c77e381585d72268848394bab7c241")
}

func TestWhatASystemWorkloadsHashTellsApart(t *testing.T) {
	hash := func(keys, options string) string {
		return web(t, system(keys+"\nfiles: {/a: {content: a"+options+"}}")).Hash
	}
	plain := hash("unit: ssh", "")
	equal(t, hash("unit: ssh.service\nreload: true\ncheck: [sshd, -t]", ""), plain)
	equal(t, hash("unit: ssh", ", mode: '0644'") == plain, false) // a file that exists keeps its own only by default
	equal(t, hash("unit: ssh", ", owner: a") == hash("unit: ssh", ", owner: b"), false)
}

func TestAUnitFileIsNeverReloaded(t *testing.T) {
	w := web(t, system("unit: a\nreload: yes\nfiles: {/etc/a: {content: a}, /etc/systemd/system/a.service.d/b.conf: {content: b}}"))
	equal(t, w.Rules.Reload, &spec.Reload{Unit: true, Except: []string{"/etc/systemd/system/a.service.d/b.conf"}})
	equal(t, spec.ClaimsOf(w.Definition, w.Rules.Ready, w.Files), []string{"unit a.service", "file /etc/a", "file /etc/systemd/system/a.service.d/b.conf"})
}

func TestFaultInASystemWorkloadNamesItsPlaceAndTheNextStep(t *testing.T) {
	for _, c := range []struct{ keys, place, words string }{
		{"unit: a\napply: b", "5:12", "in place of a unit"},
		{"unit: ssh chrony", "4:11", "write one name"},
		{"unit: --now", "4:11", "write one name"},
		{"unit: 'ssh*'", "4:11", "write one name"},
		{"unit: getty@", "4:11", "getty@NAME.service"},
		{"unit: refit", "4:11", "cannot restart itself"},
		{"apply: a\nreload: true", "5:13", "only a unit"},
		{"check: a", "3:3", "nothing to look after"},
		{"files: {etc/a: {content: a}}", "4:13", "start it with /"},
		{"files: {/proc/sys/vm/swappiness: {content: a}}", "4:13", "sysctl"},
		{"files: {/a: {content: a, owner: 'a:b:c'}}", "4:37", "root:adm"},
		{"unit: a\nrollout: {order: start-first}", "5:22", "only one of each"},
	} {
		t.Run(c.keys, func(t *testing.T) {
			oneProblem(t, problemsOf(renderers.Render(directory(system(c.keys)), testHost)), "refit.yaml:"+c.place, c.words)
		})
	}
}

func TestTwoSystemWorkloadsShareOnlyAFolder(t *testing.T) {
	const first, source = "system:\n  a: {unit: ssh, files: {/etc/d: {source: d}}}\n", "-- d/f --\n"
	render(t, first+"  b: {files: {/etc/d/other: {content: b}}}\n"+source)
	for keys, words := range map[string]string{
		"unit: ssh.service":                   `the unit ssh.service is given to both system "b" and system "a"`,
		"files: {/etc/d/f: {content: b}}":     `"/etc/d/f" is written by both system "b" and system "a"`,
		"files: {/etc/d/f/sub: {content: b}}": `"/etc/d/f" would be a folder for system "b" and a file for system "a"`,
	} {
		site, err := renderers.Render(directory(first+"  b: {"+keys+"}\n"+source), testHost)
		oneProblem(t, problemsOf(site, err), "refit.yaml:4", words)
		equal(t, find(t, site, "a").Err != nil && find(t, site, "b").Err != nil, true)
	}
}

func TestAPlanShowsASwitchWhoseNameSuggestsASecret(t *testing.T) {
	config := func(text string) *renderers.Workload { return web(t, system(`files: {/etc/a: {content: "`+text+`"}}`)) }
	changes := renderers.Compare(config(`PasswordAuthentication yes\n`), config(`PasswordAuthentication no\r\npassword no1\npassword = no more\n`))
	equal(t, strings.Join(changes[0].Lines, "|"), `- PasswordAuthentication yes|+ PasswordAuthentication no\r|+ password ********|+ password = ********`)
	changes = renderers.Compare(config(`a\n`), config(`password: no\n  more words\nb\n`))
	equal(t, strings.Contains(strings.Join(changes[0].Lines, "|"), "words"), false)
}
