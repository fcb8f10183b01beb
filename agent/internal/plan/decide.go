package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"refit/runtime"
	"refit/spec"
)

type planner struct {
	World
	byName map[string]*Workload
	steps  map[string]*Step
	// releasing maps a claim to the workloads that hold it and are meant to let it go.
	releasing map[string][]*Workload
	// changing names the workloads that count against MaxParallel, and heldBack has the failed one that each held change came with.
	changing []string
	heldBack map[string]string
}

// Decide returns one step for each workload, in the order of world.Workloads.
func Decide(world World) []Step {
	p := &planner{World: world, byName: map[string]*Workload{}, steps: map[string]*Step{}}
	steps := make([]Step, len(world.Workloads))
	for i, w := range world.Workloads {
		steps[i] = Step{Name: w.Name, State: w.state(world.Now)}
		p.byName[w.Name], p.steps[w.Name] = w, &steps[i]
	}
	p.indexReleases()
	p.countChanges()

	var departing []*Workload
	for _, w := range p.dependenciesFirst(p.Workloads...) {
		switch {
		case w.unknown().Held():
			p.steps[w.Name].Hold = w.unknown()
		case !p.exempt(w) && p.admission(w).Unconfirmed && !slices.ContainsFunc(w.Instances, Active):
			p.steps[w.Name].Hold = Hold{Cause: NoAssignment, Text: "asking the fleet whether it is still this host's"}
		case p.Policy.Restarts != nil:
			p.decideRestart(w)
		case w.Absent():
			departing = append(departing, w)
		default:
			p.decidePresent(w)
		}
	}
	p.decideDeparting(departing)
	p.breakClaimCycles()
	for i, w := range world.Workloads {
		if steps[i].Task.Op == Drain {
			p.holdDrain(w, &steps[i])
		}
		if op := steps[i].Task.Op; p.Policy.OnlyConcludes && op != Await && op != Track {
			steps[i].Task = Task{}
		}
	}
	needed := p.neededByDependents()
	p.dropUnneededWaits(needed)
	p.awaitOperations(needed)
	p.shareQueue()
	return steps
}

// decidePresent plans a workload that the directory has, valid or not.
func (p *planner) decidePresent(w *Workload) {
	step := p.steps[w.Name]
	if inst := w.Current(); step.State == StateCrashLooping && inst.State == runtime.Running {
		step.recheckAt(inst.StartedAt.Add(LoopUptime))
	}
	if p.inDoubt(w) {
		step.recheckAt(w.Record.Monitor.Until)
	}
	if w.Desired == nil {
		step.Hold = Hold{Cause: Invalid, Text: w.Invalid}
	} else {
		p.decideDesired(w, step)
	}
	// Whoever asks to lift the hold of an invalid workload has to hear why it stays.
	hidesInvalid := (w.Record.Stopped || w.rolledBack()) && (!p.Policy.LiftsHolds || !p.Policy.named(w.Name))
	installLifts := len(step.Task.Confirmed) > 0 && !p.paused(w)
	if hold := p.operatorHold(w); hold.Held() && (w.Desired != nil || hidesInvalid) && !installLifts {
		step.Hold, step.NeedsSlot = hold, false
	}
	if !p.Policy.Covers(w.Name) || p.Policy.ExistingOnly && step.Action == Create && !w.Existed && (!w.isJob() || !p.Policy.Forces(w.Name)) {
		p.leaveAlone(step)
		return
	}
	if step.Hold.Held() {
		step.recheckAt(step.Hold.Until)
		step.Task = p.underHold(w, step)
	} else {
		p.takeTurn(w, step)
	}
	// The verdict comes first, so that no later rollback returns to that revision.
	if verdict := p.monitor(w); verdict.Op != Idle {
		step.Task = verdict
	}
	p.decideRuns(w, step)
}

// decideDesired finds the next task towards the desired revision, and the first hold on that task.
func (p *planner) decideDesired(w *Workload, step *Step) {
	towards := transition{planner: p, w: w, goal: w.Desired}
	task, installs := towards.installation()
	if !installs {
		task = towards.task()
	}
	step.Change, step.Task = task.Change, towards.prepared(task)
	for _, hold := range []func(*Workload, Task) Hold{p.unconfirmed, p.failure, p.blocked, p.deferred, p.running, p.halt, p.retry, p.repeat, p.window, p.dependencies, p.bridges, p.operation, p.claims, p.overlap, p.parallel, p.slot} {
		if step.Hold = hold(w, step.Task); step.Hold.Held() {
			return
		}
	}
}

// leaveAlone changes nothing, but keeps a wait in case a dependent needs it.
func (p *planner) leaveAlone(step *Step) {
	if step.Task.Op != Await || step.Hold.Held() {
		step.Task = Task{}
	}
	step.Hold = notNamed
	if p.Policy.Covers(step.Name) {
		step.Hold = notCreated
	}
}

// underHold returns the task that keeps the target running, or stopped, while the desired revision is held.
func (p *planner) underHold(w *Workload, step *Step) Task {
	var task Task
	switch {
	case w.Record.Stopped:
		if slices.ContainsFunc(w.Instances, NeedsStop) {
			task = Task{Op: Shutdown, Change: because(Stop, OperatorStopped)}
		}
	case p.paused(w), w.Kept == nil, step.Hold.Cause == Claimed:
	case step.Hold.Cause == Dependency && w.Desired != nil && step.State != StateStarting && p.madeWay(w):
	case step.Hold.Cause == Invalid && !p.Policy.Agent:
	default:
		if task = p.keep(w, step); p.bridges(w, task).Held() {
			return Task{}
		}
		if task.Op == Switch && task.Instance == nil && w.Kept.NeedsInstall != "" { // its disk is gone
			return Task{}
		}
		// A command has no use for another verdict on a failed revision that the directory no longer asks for.
		if task.Op == Await && !p.Policy.Agent && w.Kept != w.Desired && w.Record.Attempt.IsZero() && w.Record.FailureOf(w.Kept) != nil {
			return Task{}
		}
	}
	if hold := firstHold(p.retry(w, task), p.repeat(w, task)); hold.Held() {
		step.recheckAt(hold.Until)
		if step.Hold.Cause == Operator {
			step.Hold = hold
		}
		return Task{}
	}
	if p.operation(w, task).Held() {
		return Task{}
	}
	return task
}

// keep returns the next task for the kept revision. That gets repairs and, if the desired one is
// not about to take its place, restarts with its dependencies.
func (p *planner) keep(w *Workload, step *Step) Task {
	lasting := step.Hold.afterFailure() || step.Hold.Cause == Invalid || step.Hold.Cause == Operator || step.Hold.Cause == Uninstalled
	if on := p.steps[step.Hold.On]; step.Hold.Cause == Dependency && on != nil {
		lasting = on.Hold.afterFailure()
	}
	if lasting && w.Kept != w.Desired && !w.Absent() && w.Record.FailureOf(w.Kept) == nil {
		task := transition{planner: p, w: w, goal: w.Kept, fallback: true, following: true}.task()
		if task.Following() {
			hold := firstHold(p.window(w, task), p.dependencies(w, task))
			if step.recheckAt(hold.Until); !hold.Held() {
				return task
			}
		}
	}
	task := transition{planner: p, w: w, goal: w.Kept, fallback: true}.task()
	if p.renewsHealthy(w, task) || !task.displaces() && (p.dependencies(w, task).Held() || p.exhausted(w, task)) {
		return Task{}
	}
	return task
}

// neededByDependents has the names of the workloads that a held one depends on, or waits for under max_parallel.
func (p *planner) neededByDependents() map[string]bool {
	needed := map[string]bool{}
	for _, step := range p.steps {
		switch cmp.Or(step.RunHold.Cause, step.Hold.Cause) {
		case Parallel:
			for _, name := range p.changing {
				needed[name] = true
			}
		case Dependency:
			for _, dep := range p.byName[step.Name].rules().DependsOn {
				needed[dep.Name] = true
			}
		}
	}
	return needed
}

// dropUnneededWaits leaves out the waits that the command did not ask for and no dependent needs.
// A change that starts first is always seen through, or both instances would go on running. So is a vital one.
func (p *planner) dropUnneededWaits(needed map[string]bool) {
	for _, step := range p.steps {
		if step.Task.Op == Await && !needed[step.Name] && (p.Policy.NoWait && step.Task.Beside == nil && !step.Task.Goal.Vital || step.Hold.Cause == OutOfScope) {
			step.Task = Task{}
		}
	}
}

func (s *Step) recheckAt(t time.Time) { s.Recheck = Earliest(s.Recheck, t) }

// Earliest returns the earlier of two times, where zero means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// transition works out the next task that brings one workload to one revision, holds aside.
type transition struct {
	*planner
	w    *Workload
	goal *Revision
	// fallback is set when goal is the kept revision. That restarts with its dependencies only if following is set.
	fallback, following bool
}

// task returns the next task towards the goal, or none if it has been reached.
func (p transition) task() Task {
	if p.goal.Rules.Job == spec.JobManual {
		return p.preparation()
	}
	t := Task{Goal: p.goal, Fallback: p.fallback, Instance: p.w.InstanceOf(p.goal), Follows: p.follows()}
	if p.jobIsDone(t.Instance) {
		return Task{}
	}
	switch t.Change = p.change(t.Instance); {
	case t.Action == "" && p.w.Record.Reloading.Instance == p.w.Current().ID:
		return Task{}
	case t.Action == "":
		return p.afterStart(t)
	}
	// The repair of an edit is no opening for a change that waits for its window.
	t.Op, t.Restarting = Switch, t.Instance != nil && p.onlyEdited(p.w)
	switch t = p.startFirst(t); t.Action {
	case Start:
	case Reload:
		t.Instance, t.Follows = p.w.Current(), p.dependencyInstances()
	default:
		t.Instance, t.Follows = nil, p.dependencyInstances()
	}
	return t
}

// jobIsDone reports whether a job need not run, although no instance of the goal says so.
func (p transition) jobIsDone(inst *runtime.Instance) bool {
	if inst != nil || p.forced() {
		return false
	}
	pruned := p.w.Current() == nil
	switch p.goal.Rules.Job {
	case spec.JobOnce:
		return slices.ContainsFunc(p.w.Instances, completed) || pruned && len(p.w.Record.Good) > 0
	case spec.JobOnChange:
		return pruned && p.goal.mayBe(p.w.Record.LastGood()) && p.goal.mayBe(p.w.Record.Target)
	case spec.JobOnImageChange:
		if r := p.w.Record; pruned {
			return p.goal.hasImageOf(r.LastGood()) && r.LastGood().Equal(r.Target)
		}
		return completed(*p.w.Current()) && p.goal.hasImageOf(RefOf(*p.w.Current()))
	}
	return false
}

// change says whether inst, the goal's instance or nil, has to be made or started, and why.
func (p transition) change(inst *runtime.Instance) Change {
	current := p.w.Current()
	switch {
	case current == nil && p.w.isJob() && p.forced():
		return because(Create, p.whyForced())
	case current == nil && p.w.Record.Target.Hash == "":
		return because(Create, New)
	case current == nil && p.goal.Rules.Job == spec.JobOnImageChange && !p.goal.hasImageOf(p.w.Record.Target):
		return because(Create, NewImage)
	case current == nil:
		return because(Create, Missing)
	case p.w.Record.Reloading.Instance == current.ID:
		return p.afterReloadBegan(*current)
	case inst == nil || !Active(*inst) && Active(*current):
		reasons := p.differences(*current)
		if p.w.isJob() && Active(*current) {
			reasons = append(slices.Clone(reasons), Reason{Code: RunInterrupted})
		}
		return p.reloadOrReplace(*current, reasons)
	}
	if reasons := p.reasonsToRenew(*inst); len(reasons) > 0 {
		return Change{p.renewal(*inst), reasons}
	}
	if change := p.withDependencies(*inst); change.Action != "" {
		return change
	}
	switch {
	case Suspended(*inst) && p.w.unready(*inst) && p.restartsUnready(*inst):
		return because(Start, NotPassing)
	case inst.State == runtime.Paused:
	case p.goal.Rules.Job != "":
		if jobState(*inst) == StateFailed && p.owesFreshStart() {
			return because(Replace, RunFailed)
		}
	case p.w.crashLooping(*inst, p.Now):
		if p.owesFreshStart() {
			return because(Start, FreshStart)
		}
	case inst.State == runtime.Exited && p.awaitsVerdict():
	case inst.State != runtime.Running:
		return because(Start, NotRunning)
	case p.restartsUnready(*inst):
		return because(Start, NotPassing)
	}
	return Change{}
}

// restartsUnready reports whether on_unready applies. Probes that have never passed say nothing against the instance.
func (p transition) restartsUnready(inst runtime.Instance) bool {
	r := p.w.Record
	failing := p.w.unready(inst) || inst.Health == runtime.Unhealthy || r.NotReady == inst.ID && r.Proof.Criteria == p.goal.Criteria
	neverReady := r.FailureOf(p.goal) != nil && r.Proof.Instance != inst.ID
	return failing && p.goal.Rules.RestartUnready && p.Policy.Agent && r.Attempt.IsZero() && !neverReady && !p.mayBeRebooting(p.w, inst)
}

// mayBeRebooting reports whether a machine has been silent for less time than a boot may take. Its power is not cut meanwhile.
func (p *planner) mayBeRebooting(w *Workload, inst runtime.Instance) bool {
	until := inst.SilentSince.Add(w.rules().Ready.Timeout)
	if inst.SilentSince.IsZero() || !p.Now.Before(until) {
		return false
	}
	p.steps[w.Name].recheckAt(until)
	return true
}

func (p transition) differences(current runtime.Instance) Reasons {
	switch {
	case p.goal.Equal(RefOf(current)):
		return Reasons{{Code: NeverStarted}}
	case p.fallback && p.w.Record.RolledBackFrom != "":
		return Reasons{{Code: OperatorRolledBack}}
	case p.fallback && p.w.Record.LastGood().Equal(p.goal.Ref):
		return Reasons{{Code: RollingBack}}
	case p.fallback:
		return Reasons{{Code: Interrupted}}
	}
	return p.w.Changes
}

// reasonsToRenew lists why an instance of the right revision must go all the same.
func (p transition) reasonsToRenew(inst runtime.Instance) Reasons {
	var reasons Reasons
	if p.forced() {
		reasons = append(reasons, Reason{Code: p.whyForced()})
	}
	if p.restartDue(p.w) {
		reasons = append(reasons, Reason{Code: Restarted})
	}
	// Whoever paused it may be copying it, so a repair waits until it runs again.
	repairable := inst.State != runtime.Paused
	if repairable && p.goal.Rules.Job == "" && p.goal.Files == FilesAltered {
		reasons = append(reasons, Reason{FilesChanged, p.goal.FilesAdvice})
	}
	if (!p.fallback || p.following) && p.goal.Rules.Job != spec.JobOnce && p.goal.Rules.Job != spec.JobOnImageChange {
		for _, name := range p.replacedDependencies(restarts, true) {
			reasons = append(reasons, Reason{Follows, name})
		}
	}
	if repairable && len(reasons) == 0 && inst.Stale != "" {
		reasons = append(reasons, Reason{Differs, inst.Stale})
	}
	return reasons
}

// forced reports whether --force applies. It spares a job that was not named, such as a migration, and
// a follower, which restarts only if its dependency does.
func (p transition) forced() bool {
	return p.Policy.Force && p.firstSwitch() && !p.Policy.Follower(p.w.Name) && (p.goal.Rules.Job == "" && !p.Policy.Run || p.Policy.named(p.w.Name))
}

func (p transition) whyForced() ReasonCode {
	if p.Policy.Run {
		return Requested
	}
	return Forced
}

// owesFreshStart gives a broken workload one more start per command or fleet resume. A start made
// meanwhile by another refit counts as that one.
func (p transition) owesFreshStart() bool {
	failure := p.w.Record.FailureOf(p.goal)
	triedMeanwhile := p.meanwhile(p.w.Record.Attempt) || failure != nil && p.meanwhile(failure.Time)
	return p.firstSwitch() && (p.w.Memo.Resumed || !p.Policy.Agent && !triedMeanwhile)
}

func (p transition) firstSwitch() bool {
	return !p.fallback && !p.w.Memo.did(Task{Op: Switch, Goal: p.goal})
}

// awaitsVerdict reports whether the goal was started and nobody has yet recorded how that ended.
func (p transition) awaitsVerdict() bool {
	return !p.w.Record.Attempt.IsZero() && p.w.Record.Target.Equal(p.goal.Ref)
}

// afterStart returns what is left once the goal's instance has been started: a cleanup, a wait, a drain, or nothing.
func (p transition) afterStart(t Task) Task {
	if old := p.w.previous(); old != nil && old.ID != t.Instance.ID && (p.w.Record.Target.Equal(p.goal.Ref) || p.w.Record.Target.Hash == "") {
		t.Beside = old
	}
	leftover := func(inst runtime.Instance) bool {
		return inst.ID != t.Instance.ID && (t.Beside == nil || inst.ID != t.Beside.ID)
	}
	if p.goal.Files != FilesIntact && !completed(*t.Instance) {
		t.Change = because(Update, FilesLost)
	}
	if r := p.w.Record; slices.ContainsFunc(p.w.Instances, leftover) && r.RollingBack && r.Previous == t.Instance.ID {
		t.Change = Change{Update, append(t.Reasons, Reason{Code: SuccessorFailed})}
	} else if slices.ContainsFunc(p.w.Instances, leftover) {
		t.Change = Change{Update, append(t.Reasons, Reason{Code: Leftover})}
	}

	t.Op = Cleanup
	// A leftover that cannot be removed must not keep the workload from being judged.
	stuck := (p.retry(p.w, t).Held() || Operation(p.w.Instances) != "") && p.w.Record.Target.Equal(p.goal.Ref)
	// New probes are stored only once they have passed, so that a wrong one spoils no good revision.
	newNotes := p.w.Record.Notes != p.goal.Notes && !p.needsProof(*t.Instance)
	switch needsCleanup := t.Action != "" || newNotes || p.recordOutdated(t); {
	case p.needsProof(*t.Instance) && (!needsCleanup || stuck):
		t.Op, t.Change, t.Restarts, t.CrashesUntil = Await, Change{}, p.toleratedRestarts(*t.Instance), p.dependenciesSettled(*t.Instance)
	case !needsCleanup && t.Beside != nil && !p.w.Record.OldServes():
		t.Op, t.Change = Drain, because(Update, Drains)
	case !needsCleanup:
		return Task{}
	}
	return t
}

func (p transition) recordOutdated(t Task) bool {
	r := p.w.Record
	if !r.Target.Equal(p.goal.Ref) || !maps.Equal(r.Follows, t.Follows) || r.Previous != "" && t.Beside == nil || r.Reinstalling != "" {
		return true
	}
	obsolete := r.Guarded || r.RolledBackFrom != "" || len(r.Failures) != len(r.failuresOf(p.goal)) ||
		r.LastError != "" && p.steps[p.w.Name].State.Good()
	return !p.fallback && (obsolete || r.DefinedIn != p.goal.DefinedIn)
}

func (p transition) needsProof(inst runtime.Instance) bool {
	switch {
	case p.awaitsVerdict():
		return true
	case inst.State == runtime.Paused:
		return false
	case p.goal.Rules.Job != "":
		return p.w.Record.OnTrial(p.goal) || Active(inst)
	case p.w.crashLooping(inst, p.Now):
		return p.w.Record.OnTrial(p.goal)
	}
	return !p.w.proved(inst) || !p.Policy.Agent && p.w.unready(inst) // which the agent goes on probing
}

// toleratedRestarts is the count that a wait accepts, so that an old crash does not fail an instance that has been fine since.
func (p transition) toleratedRestarts(inst runtime.Instance) int {
	recent := p.awaitsVerdict() && p.Now.Sub(p.w.Record.Attempt) < p.goal.Rules.Ready.Timeout
	if recent || p.w.crashLooping(inst, p.Now) {
		return 0
	}
	return inst.Restarts
}

// prepared returns the pull or check that has to succeed before the task stops anything, or else the task.
func (p transition) prepared(t Task) Task {
	if p.Policy.Skips(p.w) && (p.goal.Complete() || p.goal.Rules.Job == spec.JobOnce) {
		return t // nothing will run
	}
	staging := t.Op == Switch && t.Instance == nil || t.Op == Prepare && t.Action != ""
	fetch := Task{Op: Fetch, Goal: p.goal, Change: t.Change}
	fetch.Refresh = (p.Policy.Pull || p.goal.Refreshes) && (staging || !p.Policy.Agent) && !p.w.Memo.did(fetch)
	if fetch.Refresh || staging && !p.goal.Complete() {
		return fetch
	}
	check := Task{Op: Check, Goal: p.goal, Change: t.Change}
	untried := !p.w.Record.Target.Equal(p.goal.Ref) || p.forced() && !p.Policy.Run
	if (t.Op == Switch || t.Op == Prepare && staging) && p.goal.Checked && untried && !p.w.Memo.did(check) {
		return check
	}
	return t
}
