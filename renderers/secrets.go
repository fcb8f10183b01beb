package renderers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"refit/internal/secret"
	"refit/renderers/internal/variables"
	"refit/spec"
)

// Placeholder stands for every secret in what is hashed and shown. It is the same for all, so that
// neither renaming nor encrypting one again changes a hash, and it is base64, so that it can be decoded.
const Placeholder = secret.Placeholder

// Secrets is what a workload that uses any has beside its Definition and Files.
type Secrets struct {
	// Variables maps each that holds a secret, and each encrypted file, to a digest of its ciphertext.
	Variables map[string]string `json:"variables"`
	// Shown is the workload with placeholders, once it has the real values itself.
	Shown *Workload `json:"shown,omitempty"`
	// Masks are the secrets, in each form that the workload is given.
	Masks []string `json:"masks,omitempty"`
	// Unkeyed is a digest of what the workload is given, or would be with stand-ins. It would let
	// guesses be tested, so it is never stored or shown.
	Unkeyed string `json:"-"`
	// Remedy is the next step for one that is sealed.
	Remedy string `json:"-"`
}

// Sealed reports whether the workload has placeholders where it needs secrets.
func (w *Workload) Sealed() bool { return w.Secrets != nil && w.Secrets.Shown == nil }

// Remedy is the next step for the first thing in the site that is sealed, or "" if nothing is.
func (site *Site) Remedy() string {
	if i := slices.IndexFunc(site.Workloads, (*Workload).Sealed); i >= 0 {
		return site.Workloads[i].Secrets.Remedy
	}
	for _, server := range site.Hardware.Servers {
		if remedy := site.ServerSecrets[server.Name].remedy(); remedy != "" {
			return remedy
		}
	}
	return site.Notify.Secrets.remedy()
}

// Shown returns the workload with placeholders for its secrets.
func (w *Workload) Shown() *Workload {
	if w.Secrets == nil || w.Sealed() {
		return w
	}
	return w.Secrets.Shown
}

// unseal renders what uses secrets a second time. Without a key it takes stand-ins,
// which show just as well where they go. It returns what spoils the whole directory.
func (site *Site) unseal(again func(wanted func(workload string) bool) *Site) []error {
	sealed := map[string]bool{}
	for _, w := range site.Workloads {
		if w.Sealed() {
			sealed[w.Name] = true
		}
	}
	if len(sealed) == 0 && site.Notify.Secrets == nil && site.ServerSecrets == nil {
		return nil
	}
	second := again(func(name string) bool { return sealed[name] })
	if site.Notify.Secrets != nil {
		site.unsealNotify(second.Notify)
	}
	byName := map[string]*Workload{}
	for _, w := range second.Workloads {
		byName[w.Name] = w
	}
	for i, shown := range site.Workloads {
		if !sealed[shown.Name] {
			continue
		}
		real := byName[shown.Name]
		problems := discreet(real, shown)
		if problems == nil {
			problems = site.checkReach(shown, real)
		}
		if problems != nil {
			site.Workloads[i] = &Workload{Name: shown.Name, Kind: shown.Kind, Pos: shown.Pos, Err: problemList(problems)}
		} else if remedy := real.Secrets.remedy(); remedy == "" {
			site.Workloads[i] = shown.with(real)
		} else {
			shown.Secrets.Unkeyed, shown.Secrets.Remedy = real.Hash, remedy
		}
	}
	return site.unsealServers(second)
}

// secretsOf returns nil if the scope has used none.
func secretsOf(scope *variables.Scope) *Secrets {
	if len(scope.Secrets()) == 0 {
		return nil
	}
	return &Secrets{Variables: scope.Secrets(), Remedy: remedies[scope.Missing()]}
}

func (s *Secrets) remedy() string {
	if s == nil {
		return ""
	}
	return s.Remedy
}

// discreet keeps the places of the second render's problems, and drops their words, which may quote a secret.
func discreet(real, shown *Workload) []error {
	if real == nil {
		return []error{&spec.Problem{Pos: shown.Pos, Message: "a secret cannot decide whether a workload runs; use a plain variable"}}
	}
	var problems []error
	for _, problem := range spec.Problems(real.Err) {
		if !problem.Discreet {
			problem = &spec.Problem{Pos: problem.Pos, Message: "this fails with the real value of a secret, so the cause is not shown; check " + shown.Secrets.Names()}
		}
		problems = append(problems, problem)
	}
	return problems
}

// Names lists the variables.
func (s *Secrets) Names() string { return strings.Join(slices.Sorted(maps.Keys(s.Variables)), ", ") }

var (
	// privateKeys reach only the workload. Any other may end in a label, a name or an error message.
	privateKeys = []string{"environment", "healthcheck.test", "logging.options"}
	commandKeys = []string{"command", "entrypoint"}
)

// checkReach finds secrets in places from which they would leak.
func (site *Site) checkReach(shown, real *Workload) (problems []error) {
	refuse := func(place string) {
		problems = append(problems, &spec.Problem{Pos: shown.Pos, Message: fmt.Sprintf(
			"a secret (%s) cannot go into %s, where others would see it; pass it in `files`, `environment` or a guest's `user_data`", shown.Secrets.Names(), place)})
	}
	was, is := settingsOf(shown.Definition), settingsOf(markSecretOptions(shown.Definition, real.Definition))
	for _, setting := range keysOfBoth(was, is) {
		key, name, _ := strings.Cut(setting, ": ")
		switch {
		case was[setting].exact == is[setting].exact:
		case name != "" && (was[setting].exact == "" || is[setting].exact == ""):
			refuse("a name under " + key)
		case slices.Contains(commandKeys, key):
			site.Warnings = append(site.Warnings, &spec.Problem{Pos: shown.Pos, Message: fmt.Sprintf(
				"every user of the host can read the secret in the %s of %q; pass it in `files` or `environment`", key, shown.Name)})
		case !slices.Contains(privateKeys, key):
			refuse(key)
		}
	}
	if !slices.EqualFunc(shown.Files, real.Files, func(a, b spec.File) bool { return a.Path == b.Path && maps.Equal(traits(&a), traits(&b)) }) {
		refuse("a file's destination, mode or owner")
	}
	rules := real.Rules
	if maps.EqualFunc(rules.Ready.Headers, shown.Rules.Ready.Headers, func(string, string) bool { return true }) {
		rules.Ready.Headers = shown.Rules.Ready.Headers // only the probe sends their values
	}
	if plain(shown.Rules) != plain(rules) || !slices.Equal(shown.Watch, real.Watch) {
		refuse("`check`, `ready`, `watch` or `depends_on`")
	}
	return problems
}

// markSecretOptions notes in real which options of its volumes hold a secret. It returns a copy in which those are as shown.
func markSecretOptions(shown, real spec.Definition) spec.Definition {
	was, _ := shown.(*spec.Container)
	is, _ := real.(*spec.Container)
	if was == nil || is == nil || len(was.Mounts) != len(is.Mounts) {
		return real
	}
	without := *is
	without.Mounts = slices.Clone(is.Mounts)
	for i := range is.Mounts {
		volume, options := &is.Mounts[i].Volume, was.Mounts[i].Volume.DriverOpts
		if names := keysOfBoth(options, volume.DriverOpts); len(names) == len(options) && len(names) == len(volume.DriverOpts) {
			volume.SecretOpts = slices.DeleteFunc(names, func(name string) bool { return options[name] == volume.DriverOpts[name] })
			without.Mounts[i].Volume.DriverOpts = options
		}
	}
	return &without
}

func (w *Workload) with(real *Workload) *Workload {
	markSecretFiles(w, real)
	shown, unsealed := *w, *w
	shown.Secrets = nil
	unsealed.Definition, unsealed.Files, unsealed.Rules.Ready.Headers = real.Definition, real.Files, real.Rules.Ready.Headers
	unsealed.Secrets = &Secrets{Variables: w.Secrets.Variables, Shown: &shown, Masks: masks(w, real)}
	if real.Hash != w.Hash {
		unsealed.Secrets.Unkeyed = real.Hash
	}
	return &unsealed
}

// ChangedSecrets names the variables whose ciphertexts differ. Only the key can tell whether their values do.
func ChangedSecrets(before, after *Workload) []string {
	if before == nil || before.Secrets == nil || after.Secrets == nil {
		return nil
	}
	was, is := before.Secrets.Variables, after.Secrets.Variables
	return slices.DeleteFunc(slices.Sorted(maps.Keys(is)), func(name string) bool {
		return was[name] == is[name] || was[name] == "" && slices.Contains(slices.Collect(maps.Values(was)), is[name])
	})
}
