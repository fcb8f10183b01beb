package main

import (
	"strings"
	"testing"

	"refit/agent"
	"refit/cmd/refit/internal/remote"
)

func TestPlansOfHostsAreOneTable(t *testing.T) {
	step := func(to string) agent.Survey {
		return agent.Survey{Plan: agent.Plan{Unchanged: 1, Steps: []agent.Step{{Name: "web", Kind: "process", Action: "replace", From: "1", To: to, Reasons: []string{"a\x1b[2J"}}}}}
	}
	s := survey{
		hosts:   []remote.Host{{Name: "a", Survey: step("2")}, {Name: "b", Survey: step("3")}, {Name: "c", Survey: step("2")}, {Name: "d"}},
		batches: [][]remote.Turn{{{Host: "a", Names: []string{"web"}}, {Host: "b", Names: []string{"web"}}}, {{Host: "c", Names: []string{"web"}}}},
	}
	plan := mergePlans(s)
	plan.Hosts = []hostResult{{Result: remote.OK}, {Result: remote.OK}, {Result: remote.OK}, {Result: remote.Unreachable}}
	var text strings.Builder
	a := &app{out: &printer{w: &text}}
	a.printSSHPlan(plan, s.batches)
	const want = `~ replace  web on a, c  process  1 -> 2
    a\x1b[2J
~ replace  web on b  process  1 -> 3
    a\x1b[2J
in this order:
  1. a (web), b (web)
  2. c (web)
3 to replace, 3 unchanged, on 3 of 4 hosts
`
	if text.String() != want {
		t.Errorf("got\n%s", &text)
	}
	if a.out.json(plan); !strings.Contains(text.String(), "\"host\": \"b\",\n      \"name\": \"web\"") {
		t.Errorf("the steps lack their hosts:\n%s", &text)
	}
}

func TestFlagsThatDoNotGoWithSSHAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"deploy --ssh --no-wait": "--no-wait does not go with --ssh", "status --ssh --host a": "--limit", "plan --ssh --identity k": "no key is sent",
		"facts --limit a": "add that", "reconfigure --ssh --limit=": "--limit is empty",
	} {
		root := (&app{}).rootCommand()
		root.SetArgs(append(strings.Fields(args), "-c", t.TempDir()))
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
