// Package remote is both ends of --ssh: the operator's, which connects to hosts and orders their deploys, and
// the host's, which runs its own plan and deploy on the directory that it is sent.
package remote

import (
	"refit/agent"
	"refit/cmd/refit/internal/facts"
	"refit/spec"
)

// ServeCommand is the hidden command that runs Serve.
const ServeCommand = "serve-ssh"

// protocol goes up when an older refit would misread a message. Each is a line of JSON.
const protocol = 1

// marker begins the lines that come before the messages. Others are the login shell's.
const marker = "refit-ssh: "

// stage is the word after a marker.
type stage string

// The stages, in their order. All but the last are printed by login.sh or loginCommand.
const (
	stageLogin   stage = "login"
	stageNoSudo  stage = "no-sudo"
	stageRoot    stage = "root"
	stageMissing stage = "missing"
	stageWaiting stage = "waiting"
	stageRunning stage = "running"
	stageServing stage = "serving"
)

// op is what a request asks for.
type op string

const (
	// opOpen names the site, and opFiles brings the directory if the host asks for it.
	opOpen   op = "open"
	opFiles  op = "files"
	opPlan   op = "plan"
	opStatus op = "status"
	opFacts  op = "facts"
	opDeploy op = "deploy"
	// opRecheck asks whether what was deployed still works, and opReject says that it does not.
	opRecheck op = "recheck"
	opReject  op = "reject"
	// opSettle ends a rollout that has succeeded.
	opSettle op = "settle"
	// opPing has no answer.
	opPing op = "ping"
)

// Opening is what a host has to know before a plan, a status or a deploy.
type Opening struct {
	Site string `json:"site"`
	Host string `json:"host"`
	// Command is the one that the operator runs.
	Command string `json:"command"`
	// Operator is set for a command that changes the host, which then takes the site's lock.
	Operator   string `json:"operator,omitempty"`
	RenameHost bool   `json:"rename_host,omitempty"`
	Digest     string `json:"digest"`
}

type request struct {
	Op      op            `json:"op"`
	Opening *Opening      `json:"opening,omitempty"`
	Archive []byte        `json:"archive,omitempty"`
	Options agent.Options `json:"options,omitzero"`
	Except  []string      `json:"except,omitempty"`
	Reason  string        `json:"reason,omitempty"`
	// Whole says that the host matches all of the directory.
	Whole bool `json:"whole,omitempty"`
}

// answer ends a request, unless it has an Event.
type answer struct {
	Event *agent.Event `json:"event,omitempty"`
	// Error, or else Problems, say why the request failed.
	Error      string          `json:"error,omitempty"`
	Problems   []*spec.Problem `json:"problems,omitempty"`
	NeedsFiles bool            `json:"needs_files,omitempty"`
	Survey     agent.Survey    `json:"survey,omitzero"`
	Status     agent.Status    `json:"status,omitzero"`
	Facts      facts.Facts     `json:"facts,omitempty"`
	Outcome    agent.Outcome   `json:"outcome,omitzero"`
}
