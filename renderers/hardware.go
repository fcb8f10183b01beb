package renderers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"refit/renderers/internal/variables"
	"refit/spec"
)

func (site *Site) setHardware(loaded *spec.Site) {
	site.Hardware, site.serverSources = loaded.Hardware, loaded.ServerSources
	for name, source := range loaded.ServerSources {
		if scope, ok := source.Scope.(*variables.Scope); ok && source.Err == nil && secretsOf(scope) != nil {
			if site.ServerSecrets == nil {
				site.ServerSecrets = map[string]*Secrets{}
			}
			site.ServerSecrets[name] = secretsOf(scope)
		}
	}
}

// server returns nil for one that the host may not use.
func (site *Site) server(name string) *spec.Server {
	i, found := slices.BinarySearchFunc(site.Hardware.Servers, name, func(s spec.Server, name string) int { return strings.Compare(s.Name, name) })
	if !found {
		return nil
	}
	return &site.Hardware.Servers[i]
}

// SealedLogin returns why the host cannot log in to one of a valid machine's servers, or nil.
// It is left to the caller, as a command that dials no BMC needs no key.
func (site *Site) SealedLogin(w *Workload) error {
	for _, name := range w.Rules.Servers {
		if server := site.server(name); w.Err == nil && server != nil && server.BMC.Sealed != "" {
			return &spec.Problem{Pos: site.serverSources[name].Pos, Message: server.BMC.Sealed}
		}
	}
	return nil
}

// unsealServers takes the logins of the second render. A secret that fails spoils only the machines that list its server.
func (site *Site) unsealServers(second *Site) (problems []error) {
	failed := map[string]*spec.Problem{}
	for name, secrets := range site.ServerSecrets {
		shown, real, pos := site.server(name), second.server(name), site.serverSources[name].Pos
		shown.BMC.Username, shown.BMC.Password = "", ""
		if err := second.serverSources[name].Err; err != nil || real == nil {
			failed[name] = loginFailure(name, pos, secrets, err)
			shown.BMC.Sealed = failed[name].Message
			continue
		}
		rest := *real
		rest.BMC.Username, rest.BMC.Password = "", ""
		switch secrets.Remedy = second.ServerSecrets[name].remedy(); {
		case rest != *shown:
			refusal := &spec.Problem{Pos: pos, Message: fmt.Sprintf(
				"a secret (%s) goes into a part of server %q where others would see it; only a BMC's username and password take one", secrets.Names(), name)}
			shown.BMC.Sealed, problems = refusal.Message, append(problems, refusal)
		case secrets.Remedy != "":
			shown.BMC.Sealed = fmt.Sprintf("the BMC of %s needs a secret (%s); %s", name, secrets.Names(), secrets.Remedy)
		default:
			shown.BMC = real.BMC
		}
	}
	site.spoilMachines(failed)
	return problems
}

// spoilMachines gives each machine the failures of its servers. That of a spare server is a warning.
func (site *Site) spoilMachines(failed map[string]*spec.Problem) {
	spare := maps.Clone(failed)
	for i, w := range site.Workloads {
		var errs []error
		for _, name := range w.Rules.Servers {
			if delete(spare, name); failed[name] != nil {
				errs = append(errs, failed[name])
			}
		}
		if errs != nil {
			site.Workloads[i] = &Workload{Name: w.Name, Kind: w.Kind, Pos: w.Pos, Err: problemList(errs)}
		}
	}
	site.Warnings = slices.AppendSeq(site.Warnings, maps.Values(spare))
}

// loginFailure keeps the words of the second render only where they quote no secret.
func loginFailure(server string, pos spec.Pos, secrets *Secrets, err error) *spec.Problem {
	for _, problem := range spec.Problems(err) {
		if problem.Discreet {
			return &spec.Problem{Pos: problem.Pos, Message: fmt.Sprintf("the BMC of %s has no login: %s", server, problem.Message)}
		}
	}
	return &spec.Problem{Pos: pos, Message: fmt.Sprintf("server %q fails with the real value of a secret, so the cause is not shown; check %s", server, secrets.Names())}
}
