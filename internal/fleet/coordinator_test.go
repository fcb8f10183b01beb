package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// asking has hosts h9, h8 and so on make the requests, in that order.
func asking(s schedule, requests ...request) schedule {
	s.requests = map[pair]stored[request]{}
	for i, r := range requests {
		s.requests[pair{fmt.Sprint("h", 9-i), "web"}] = stored[request]{r, int64(10 + i)}
	}
	return s
}

func coordinating(s schedule) *coordinator {
	return &coordinator{overview: &overview{mirror: &mirror{view: *s.view, fleet: &Fleet{}}, manifest: s.manifest}}
}

// writes prints changes as "key=value", or as "key=" for a deletion.
func writes(changes ...change) string {
	var all []string
	for _, c := range changes {
		for _, op := range c.ops {
			all = append(all, fmt.Sprintf("%s=%s", op.KeyBytes(), op.ValueBytes()))
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestFreeSlotsGoToThoseWhoHaveWaitedLongestAndAreTakenBackWhenNoLongerFree(t *testing.T) {
	waiting, renewing, invited := request{Pushed: true}, request{}, request{true, "0", 20}
	with := func(s schedule, change func(*view)) schedule { change(s.view); return s }
	takenBack := map[string]request{"h9": waiting}
	for what, c := range map[string]struct {
		fleet schedule
		want  map[string]request
	}{
		"two slots for three":         {asking(rollingOut(10, 2), waiting, waiting, waiting), map[string]request{"h9": {true, "0", 30}, "h8": {true, "1", 30}}},
		"one is promised":             {asking(rollingOut(10, 2), waiting, waiting, invited), map[string]request{"h9": {true, "1", 30}}},
		"all are promised":            {asking(rollingOut(10, 1), waiting, invited), nil},
		"the first cannot use a turn": {asking(rollingOut(10, 1, down), waiting, renewing), map[string]request{"h8": {false, "0", 30}}},
		"a host has gone down":        {asking(rollingOut(10, 1, down), invited), takenBack},
		"it was taken uninvited": {with(asking(rollingOut(10, 1), invited), func(v *view) {
			v.slots = map[pair]stored[slot]{{"web", "0"}: {slot{"h0"}, 21}}
		}), takenBack},
		"a push came since":  {with(asking(rollingOut(10, 1), invited), func(v *view) { v.head.version = 21 }), takenBack},
		"a crash came since": {with(asking(rollingOut(10, 1), invited), func(v *view) { v.trouble = map[string]stored[string]{"web": {"h0", 21}} }), takenBack},
		"only its own replica is being built": {with(asking(rollingOut(10, 1), waiting, waiting), func(v *view) {
			v.placements[pair{"web", "h8"}] = stored[Placement]{Placement{Stage: Building}, 1}
		}), map[string]request{"h8": {true, "0", 30}}},
	} {
		got := map[string]request{}
		for key, answer := range c.fleet.answers(30) {
			got[key.first] = answer
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", what, got, c.want)
		}
	}
}

func TestAHostThatDoesNotTakeItsTurnLosesIt(t *testing.T) {
	c, now := coordinating(asking(rollingOut(10, 1), request{true, "0", 20}, request{Pushed: true})), time.Now()
	if early := writes(append(c.dropUnanswered(now), c.dropUnanswered(now.Add(invitationTimeout))...)...); early != "" {
		t.Errorf("before the timeout: %s", early)
	}
	if late := writes(c.dropUnanswered(now.Add(invitationTimeout + time.Second))...); late != requestFolder+"h9/web=" {
		t.Errorf("after the timeout: %s", late)
	}
}

func TestAHostWithdrawsARequestThatItCannotUse(t *testing.T) {
	for what, c := range map[string]struct {
		asked     request
		web       WorkloadStatus
		directive Directive
		withdraws bool
	}{
		"it still waits":            {web: WorkloadStatus{NeedsSlot: true}},
		"it needs none":             {withdraws: true},
		"the rollout is halted":     {web: WorkloadStatus{NeedsSlot: true}, directive: Directive{Halted: "why"}, withdraws: true},
		"its engine is being asked": {web: WorkloadStatus{Unknown: true}},
		"that lasts until its turn": {asked: request{Slot: "0"}, web: WorkloadStatus{Unknown: true}, withdraws: true},
	} {
		s := &session{Member: &Member{host: "h0"}, hostMirror: newHostMirror(&Fleet{}), queue: &mirror{}}
		s.assignment.Directives = map[string]Directive{"web": c.directive}
		s.queue.requests = map[pair]stored[request]{{"h0", "web"}: {c.asked, 1}}
		duty, due := s.duty(&NodeStatus{Workloads: map[string]WorkloadStatus{"web": c.web}})
		if due != c.withdraws || due && writes(duty) != requestFolder+"h0/web=" {
			t.Errorf("%s: it writes %q", what, writes(duty))
		}
	}
}

func TestOnlyTheSlotOfASilentHostIsCopiedForAllToRemember(t *testing.T) {
	s := rollingOut(2, 4)
	s.slots = map[pair]stored[slot]{{"web", "0"}: {slot{"h0"}, 1}, {"web", "1"}: {slot{"silent"}, 1}, {"web", "2"}: {slot{"h1"}, 1}}
	s.keptSlots = map[pair]stored[slot]{{"web", "2"}: {slot{"h1"}, 2}, {"web", "3"}: {slot{"fenced"}, 2}}
	if got := writes(coordinating(s).keepSlots()...); got != keptSlotFolder+`web/1={"host":"silent"} `+keptSlotFolder+"web/3=" {
		t.Errorf("it writes %s", got)
	}
}

func TestTheBestHostWithThePresentConfigSpeaksForADependency(t *testing.T) {
	s := rollingOut(3, 1)
	s.services = map[pair]stored[service]{{"web", "h0"}: {service{1, true}, 1}, {"web", "h1"}: {service{2, false}, 1}}
	s.dependencies = map[string]stored[service]{"gone": {service{1, true}, 1}}
	if got := writes(coordinating(s).sumUpServices()...); got != dependencyFolder+"gone= "+dependencyFolder+`web={"since":2,"ready":false}` {
		t.Errorf("it writes %s", got)
	}
	if s.services[pair{"web", "h2"}] = (stored[service]{service{2, true}, 1}); !s.bestServices()["web"].Ready {
		t.Error("it is not ready, although one host is")
	}
}

func TestAfterALossNoHostIsInvitedUntilAllAreBackOrSilent(t *testing.T) {
	c, now := coordinating(rollingOut(1, 1)), time.Now()
	c.contacts["h0"] = stored[contact]{version: 5}
	if c.awaitsHosts(now) {
		t.Error("it waits without a loss")
	}
	if c.recovery.value = (recovery{Epoch: 1, Began: 7}); !c.awaitsHosts(now) || c.awaitsHosts(now.Add(silence)) {
		t.Error("it does not wait for just as long as a host may be unheard")
	}
	if c.contacts["h0"] = (stored[contact]{version: 8}); c.awaitsHosts(now) {
		t.Error("it waits although all are back")
	}
}

// A removal is halted by the failure of its successor, and the invitation may overtake the news of that.
func TestAnInvitationIsVoidAfterAnUnseenHaltOfAnotherWorkload(t *testing.T) {
	s := &session{Member: &Member{host: "h0"}, hostMirror: newHostMirror(&Fleet{}), queue: &mirror{}}
	s.seen.Revision, s.queue.requests = 10, map[pair]stored[request]{{"h0", "old"}: {request{true, "0", 20}, 21}}
	halt := pair{"successor", "h1"}.in(haltFolder)
	if !slices.ContainsFunc(s.seekSlot("old", WorkloadStatus{NeedsSlot: true, Pushed: true}).conditions, func(c etcd.Cmp) bool {
		return string(c.Key) <= halt && halt < string(c.RangeEnd) && (*etcdserverpb.Compare)(&c).GetModRevision() == 11
	}) {
		t.Errorf("the slot is taken although %s was written meanwhile", halt)
	}
}

// cutOffMember is a member of etcd that has lost its quorum. It says so only to a call that requires a leader.
type cutOffMember struct {
	etcdserverpb.KVClient
	etcd.Lease
	refused func()
}

func (cutOffMember) KeepAlive(context.Context, etcd.LeaseID) (<-chan *etcd.LeaseKeepAliveResponse, error) {
	kept := make(chan *etcd.LeaseKeepAliveResponse)
	close(kept)
	return kept, nil
}

func (m cutOffMember) Txn(ctx context.Context, _ *etcdserverpb.TxnRequest, _ ...grpc.CallOption) (*etcdserverpb.TxnResponse, error) {
	if md, _ := metadata.FromOutgoingContext(ctx); md.Get(rpctypes.MetadataRequireLeaderKey) == nil {
		return nil, errors.New("it would wait for ever")
	}
	m.refused()
	return nil, rpctypes.ErrGRPCNoLeader
}

func TestACandidateDoesNotWaitOnAMemberOfEtcdThatIsCutOff(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	client, member := etcd.NewCtxClient(t.Context()), cutOffMember{refused: cancel}
	client.KV, client.Lease = etcd.NewKVFromKVClient(member, nil), member
	lease, err := concurrency.NewSession(client, concurrency.WithLease(1))
	if err == nil {
		_, err = (&session{hostMirror: newHostMirror(&Fleet{}), lease: lease}).campaign(ctx, coordinatorFolder)
	}
	if !interrupted(err) {
		t.Error(err)
	}
}
