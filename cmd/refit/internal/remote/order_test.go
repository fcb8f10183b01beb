package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"refit/agent"
	"refit/renderers"
	"refit/spec"
)

const fourHosts = "site: lab\nhosts: {a: , b: , c: , d: }\npresets: {p: {command: [x]}}\n"

func directory(text string) fstest.MapFS { return fstest.MapFS{"refit.yaml": {Data: []byte(text)}} }

// hostsOf renders for each host. The changes are words such as a/web, or a/-old for a removal, and without any everything changes.
func hostsOf(t *testing.T, text string, changes ...string) (hosts []Host) {
	t.Helper()
	for _, name := range spec.Hosts(directory(text)) {
		site, err := renderers.Render(directory(text), name)
		h := Host{Name: name, Site: site}
		for _, w := range site.Workloads {
			if err = errors.Join(err, w.Err); changes == nil {
				h.Survey.Plan.Steps = append(h.Survey.Plan.Steps, agent.Step{Name: w.Name, Action: "replace"})
			}
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range changes {
			if workload, found := strings.CutPrefix(change, name+"/-"); found {
				h.Survey.Plan.Steps = append(h.Survey.Plan.Steps, agent.Step{Name: workload, Action: "remove"})
			} else if workload, found := strings.CutPrefix(change, name+"/"); found {
				h.Survey.Plan.Steps = append(h.Survey.Plan.Steps, agent.Step{Name: workload, Action: "replace"})
			}
		}
		hosts = append(hosts, h)
	}
	return hosts
}

func batchesOf(t *testing.T, hosts []Host) [][]Turn {
	t.Helper()
	waves, err := Waves(hosts)
	if err != nil {
		t.Fatal(err)
	}
	return Order(hosts, waves)
}

func spell(batches [][]Turn) string {
	var all []string
	for _, batch := range batches {
		var turns []string
		for _, turn := range batch {
			turns = append(turns, turn.Host+":"+strings.Join(turn.Names, "+"))
			if len(turn.Except) > 0 {
				turns[len(turns)-1] += "(not " + strings.Join(turn.Except, "+") + ")"
			}
		}
		all = append(all, strings.Join(turns, " "))
	}
	return strings.Join(all, " | ")
}

const dbAndApp = `processes:
  app: {extends: p, placement: {hosts: [a, b]}, depends_on: [db]}
  db: {extends: p, placement: {hosts: [c, d]}}`

func TestOrder(t *testing.T) {
	for _, c := range []struct{ name, text, changes, want string }{
		{"one host at a time", "processes: {web: {extends: p}}", "", "a:web | b:web | c:web | d:web"},
		{"no turn with nothing to do", "processes: {web: {extends: p}}", "c/web", "c:web"},
		{"max_unavailable", "rollout: {max_unavailable: 3}\nprocesses: {web: {extends: p}}", "", "a:web b:web c:web | d:web"},
		{"a share of those that run it", "processes: {web: {extends: p, rollout: {max_unavailable: 50%}}}", "a/web b/web c/web", "a:web b:web | c:web"},
		{"the strictest counts", "rollout: {max_unavailable: 4}\nprocesses: {web: {extends: p}, db: {extends: p, rollout: {max_unavailable: 1}}}",
			"a/web b/web c/web c/db d/web", "a:web b:web | c:web+db | d:web"},
		{"a dependency on other hosts comes first", "rollout: {max_unavailable: 4}\n" + dbAndApp, "", "c:db d:db | a:app b:app"},
		{"one on the same host shares its turn", "processes: {app: {extends: p, depends_on: [db]}, db: {extends: p}}",
			"a/app a/db b/app b/db", "a:app+db | b:app+db"},
		{"a host has two turns", `processes:
  db: {extends: p, placement: {hosts: [a]}}
  cache: {extends: p, placement: {hosts: [b]}, depends_on: [db]}
  app: {extends: p, placement: {hosts: [a]}, depends_on: [cache]}
  proxy: {extends: p, placement: {hosts: [a]}, depends_on: [app]}`, "", "a:db(not app+proxy) | b:cache | a:app+proxy(not db)"},
		{"through a workload that does not change", `processes:
  app: {extends: p, placement: {hosts: [a]}, depends_on: [pool]}
  pool: {extends: p, placement: {hosts: [b]}, depends_on: [db]}
  db: {extends: p, placement: {hosts: [b]}}`, "a/app b/db", "b:db | a:app"},
		{"what moves is made before it is removed", "processes: {web: {extends: p, placement: {hosts: [d]}}}", "a/-web d/web", "d:web | a:web"},
		{"a removal goes with its successor", "processes: {web: {extends: p}}", "a/-old a/web", "a:web+old"},
	} {
		if got := spell(batchesOf(t, hostsOf(t, fourHosts+c.text, slices.Collect(strings.FieldsSeq(c.changes))...))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestACycleAcrossHostsIsRefused(t *testing.T) {
	_, err := Waves(hostsOf(t, fourHosts+strings.Replace(dbAndApp, "[c, d]}", "[c, d]}, depends_on: [app]", 1)))
	if err == nil || !strings.Contains(err.Error(), "wait for each other") {
		t.Fatal(err)
	}
}

func TestRoll(t *testing.T) {
	for _, c := range []struct {
		name, rollout string
		// on is the host whose turn ends in result or err.
		on            string
		result        agent.Result
		err           error
		want, stopped string
	}{
		{name: "all is well", want: "[changed changed changed changed]"},
		{name: "a rollback", on: "d", result: agent.Result{Error: "crashed", RolledBack: true}, want: "[not touched not touched changed rolled back]"},
		{name: "a batch is finished", rollout: "rollout: {max_unavailable: 2}\n", on: "c", result: agent.Result{Error: "crashed"}, want: "[not touched not touched failed changed]"},
		{name: "an error", on: "a", err: errors.New("disk full"), want: "[failed not touched changed changed]"},
		{name: "a lost connection", on: "c", err: &LostError{}, want: "[not touched not touched unknown not touched]"},
		{name: "a dependency is held on one host", on: "c", result: agent.Result{Held: "paused"}, want: "[changed changed unchanged changed]"},
		{name: "and on all", on: "cd", result: agent.Result{Held: "paused"}, want: "[not touched not touched unchanged unchanged]",
			stopped: "app on a waits for db, which is held on d: paused"},
		{name: "an interrupt", on: "d", result: agent.Result{Action: "replace"}, want: "[not touched not touched changed changed]", stopped: "context canceled"},
	} {
		hosts := hostsOf(t, fourHosts+c.rollout+dbAndApp)
		ctx, cancel := context.WithCancel(t.Context())
		results, stopped := Roll(ctx, hosts, batchesOf(t, hosts), func(turn Turn) (agent.Outcome, error) {
			result, err := agent.Result{Action: "replace"}, error(nil)
			if strings.Contains(c.on, turn.Host) {
				if result, err = c.result, c.err; c.name == "an interrupt" {
					cancel()
				}
			}
			result.Name = turn.Names[0]
			return agent.Outcome{Workloads: []agent.Result{result}}, err
		}, allWell)
		cancel()
		var verdicts []Verdict
		for _, h := range hosts {
			verdicts = append(verdicts, results[h.Name].Verdict())
		}
		if got := fmt.Sprint(verdicts); got != c.want || (stopped == nil) != (c.stopped == "") || stopped != nil && stopped.Error() != c.stopped {
			t.Errorf("%s: got %s and %v, want %s and %q", c.name, got, stopped, c.want, c.stopped)
		}
	}
}

func TestTheTurnsOfABatchRunAtOnce(t *testing.T) {
	hosts := hostsOf(t, fourHosts+"rollout: {max_unavailable: 100%}\nprocesses: {web: {extends: p}}")
	var begun sync.WaitGroup
	begun.Add(len(hosts))
	_, stopped := Roll(t.Context(), hosts, batchesOf(t, hosts), func(Turn) (agent.Outcome, error) {
		begun.Done()
		begun.Wait()
		return agent.Outcome{}, nil
	}, allWell)
	if stopped != nil {
		t.Fatal(stopped)
	}
}

func TestAHostBetweenItsTurnsIsPartlyChanged(t *testing.T) {
	hosts := hostsOf(t, fourHosts+strings.Replace(dbAndApp, "[c, d]", "[a, c]", 1))
	results, _ := Roll(t.Context(), hosts, batchesOf(t, hosts), func(turn Turn) (agent.Outcome, error) {
		if turn.Host == "c" {
			return agent.Outcome{}, errors.New("disk full")
		}
		return agent.Outcome{Workloads: []agent.Result{{Name: "db", Action: "replace"}}}, nil
	}, allWell)
	if a := results["a"]; a.Verdict() != Partial || !slices.Equal(a.Left, []string{"app"}) {
		t.Fatalf("a is %s, with %v left", a.Verdict(), a.Left)
	}
}

func allWell(string) ([]agent.Result, error) { return nil, nil }

func TestAHostThatFailsAfterItsTurnStopsTheRest(t *testing.T) {
	for during, want := range map[string]string{"b": "[failed changed not touched not touched]", "d": "[failed changed changed changed]"} {
		hosts, dead := hostsOf(t, fourHosts+"processes: {web: {extends: p}}"), false
		results, _ := Roll(t.Context(), hosts, batchesOf(t, hosts), func(turn Turn) (agent.Outcome, error) {
			dead = dead || turn.Host == during
			return agent.Outcome{Workloads: []agent.Result{{Name: "web", Action: "replace"}}}, nil
		}, func(host string) ([]agent.Result, error) {
			if dead && host == "a" {
				return []agent.Result{{Name: "web", Error: "crashed"}}, nil
			}
			return nil, nil
		})
		var verdicts []Verdict
		for _, h := range hosts {
			verdicts = append(verdicts, results[h.Name].Verdict())
		}
		if got := fmt.Sprint(verdicts); got != want {
			t.Errorf("with a crash during the turn of %s: got %s, want %s", during, got, want)
		}
	}
}

func TestALongRolloutRechecksEveryHostWithoutAskingAllEachTime(t *testing.T) {
	const count = 10 * rechecksPerTurn
	var hosts []Host
	var batches [][]Turn
	for i := range count {
		hosts, batches = append(hosts, Host{Name: fmt.Sprint(i), Site: &renderers.Site{}}), append(batches, []Turn{{Host: fmt.Sprint(i)}})
	}
	var mu sync.Mutex
	turns, rechecks, lastSeen := 0, 0, map[string]int{}
	_, _ = Roll(t.Context(), hosts, batches, func(turn Turn) (agent.Outcome, error) {
		for host, seen := range lastSeen {
			if unseen := turns - seen; unseen > count/(rechecksPerTurn-1)+1 || host == "0" && unseen > 0 {
				t.Errorf("host %s has not been looked at for %d turns", host, unseen)
			}
		}
		turns++
		lastSeen[turn.Host] = turns
		return agent.Outcome{}, nil
	}, func(host string) ([]agent.Result, error) {
		mu.Lock()
		defer mu.Unlock()
		rechecks, lastSeen[host] = rechecks+1, turns
		return nil, nil
	})
	if rechecks > count*(rechecksPerTurn+1) {
		t.Errorf("%d rechecks for %d hosts", rechecks, count)
	}
	if oldest := slices.Min(slices.Collect(maps.Values(lastSeen))); oldest != count {
		t.Errorf("a host was last looked at after turn %d of %d", oldest, count)
	}
}

func TestALongRolloutThatStopsRechecksEveryHost(t *testing.T) {
	const count, last = 4 * rechecksPerTurn, 3 * rechecksPerTurn
	var hosts []Host
	var batches [][]Turn
	for i := range count {
		hosts, batches = append(hosts, Host{Name: fmt.Sprint(i), Site: &renderers.Site{}}), append(batches, []Turn{{Host: fmt.Sprint(i)}})
	}
	for _, interrupted := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		dead := false
		results, _ := Roll(ctx, hosts, batches, func(turn Turn) (agent.Outcome, error) {
			if dead = turn.Host == fmt.Sprint(last); dead && interrupted {
				cancel()
			}
			return agent.Outcome{}, nil
		}, func(host string) ([]agent.Result, error) {
			if dead && (!interrupted || host != "0") {
				return nil, errors.New("crashed")
			}
			return nil, nil
		})
		cancel()
		for _, h := range hosts[1:last] {
			if !results[h.Name].failed() {
				t.Fatalf("interrupted %t: the crash on %s is not reported", interrupted, h.Name)
			}
		}
	}
}
