package fleet

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"refit/spec"
)

// Revision describes one push.
type Revision struct {
	Number int       `json:"number"`
	Time   time.Time `json:"time"`
	By     string    `json:"by"`
	// Digest covers the files' names, modes and bytes.
	Digest string `json:"digest"`
	// Upload names the folder of its chunks.
	Upload string `json:"upload"`
	// Restores is the revision that a rollback copied.
	Restores int `json:"restores,omitempty"`
}

// checkout differs between revisions even if etcd has been set up anew.
func (r Revision) checkout() string { return fmt.Sprintf("%d-%x", r.Number, r.Upload) }

// revisionOf is as much of a revision as the name of its checkout tells.
func revisionOf(checkout string) Revision {
	digits, encoded, _ := strings.Cut(checkout, "-")
	number, _ := strconv.Atoi(digits)      // 0 stands for none
	upload, _ := hex.DecodeString(encoded) // refit named it
	return Revision{Number: number, Upload: string(upload)}
}

// repeat is a push of the files that the head has. It shows hosts that are ahead, and had yet to say so,
// that the operator means that head.
type repeat struct {
	Checkout string    `json:"checkout"`
	Time     time.Time `json:"time"`
}

// slot is a host's leave to change a workload.
type slot struct {
	Host string `json:"host"`
}

// request is a host's wish for a slot. The coordinator answers by filling in Slot and AsOf, which makes it an invitation.
type request struct {
	// Pushed is that of the host's Row.
	Pushed bool `json:"pushed,omitempty"`
	// Slot is the number of the one to take. It was free at etcd's revision AsOf.
	Slot string `json:"slot,omitempty"`
	AsOf int64  `json:"as_of,omitempty"`
}

func (r request) invited() bool { return r.Slot != "" }

// Halt is a failure on one host, which keeps the others from the same.
type Halt struct {
	// Revision is the one that the host was on.
	Revision int `json:"revision"`
	Failure
	// Resumed asks the host to try again. With First, the others wait until it has begun.
	Resumed bool `json:"resumed,omitempty"`
	First   bool `json:"first,omitempty"`
}

// Failure is a verdict against a workload's hash.
type Failure struct {
	Hash   string   `json:"hash"`
	Reason string   `json:"reason"`
	Output []string `json:"output,omitempty"`
	// Config is the ConfigOf the workload, or of the bridges.
	Config string `json:"config,omitempty"`
}

// Placement gives a replica to a host.
type Placement struct {
	Stage Stage     `json:"stage"`
	Kind  spec.Kind `json:"kind"`
	// Memory is counted against the host until it is built.
	Memory int64 `json:"memory,omitempty"`
	// Failure is why its build failed, at Revision.
	Failure  *Failure `json:"failure,omitempty"`
	Revision int      `json:"revision,omitempty"`
}

// Stage is how far a placement has come.
type Stage string

// The stages. Only its host ends a placement, once its engine has said that nothing is left.
const (
	// Building has yet to become ready for the first time.
	Building Stage = "building"
	Built    Stage = "built"
	// Leaving still counts as a replica.
	Leaving Stage = "leaving"
	// Fenced no longer counts, and is for its host to remove if that returns.
	Fenced Stage = "fenced"
	// Ended is gone from its host, and counts as missing until the leader has seen to a successor.
	Ended Stage = "ended"
	// Abandoned is what is left of a failed build: the note that this host was tried.
	Abandoned Stage = "failed"
)

// Runs reports whether the host is to run the replica.
func (s Stage) Runs() bool { return s == Building || s == Built }

// service says that a host runs the present config of a workload that other hosts wait for.
// Under dependencyFolder, it says so of the best of all hosts.
type service struct {
	Since int  `json:"since"`
	Ready bool `json:"ready"`
}

// order is a drain.
type order struct {
	Time time.Time `json:"time"`
	By   string    `json:"by"`
}

// contact is a host's heartbeat. Machine tells two hosts of one name apart.
type contact struct {
	Machine    string    `json:"machine"`
	Time       time.Time `json:"time"`
	FreeMemory int64     `json:"free_memory"`
	// Fenced lasts until the host is heard from again.
	Fenced bool `json:"fenced,omitempty"`
}

// holder has an address.
type holder struct {
	Host     string `json:"host"`
	Workload string `json:"workload"`
}

// Report is what a host says of itself.
type Report struct {
	Revision int   `json:"revision"`
	Rows     []Row `json:"workloads"`
	// Offers has each workload with replicas that may be placed on the host.
	Offers map[string]Offer `json:"offers,omitempty"`
	// Error is why the host cannot use the revision at all.
	Error string `json:"error,omitempty"`
	// AheadOf is the checkout of a head that the host does not take, as it has a later revision.
	AheadOf string `json:"ahead_of,omitempty"`
}

// Row is one workload or bridge on one host.
type Row struct {
	Name      string    `json:"name"`
	Kind      spec.Kind `json:"kind"`
	State     string    `json:"state"`
	Progress  Progress  `json:"progress"`
	Desired   string    `json:"desired,omitempty"`
	Running   string    `json:"running,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Addresses []string  `json:"addresses,omitempty"`
	// Manual is set for a manual job, whose State is that of its latest run.
	Manual bool `json:"manual,omitempty"`
}

// Progress is how far a row is on its way to the revision.
type Progress string

// The kinds of progress.
const (
	Done    Progress = "done"
	Working Progress = "working"
	// Queued waits for a slot, and Waiting for another workload or a bridge.
	Queued  Progress = "queued"
	Waiting Progress = "waiting"
	// Held is left as it is on purpose.
	Held   Progress = "held"
	Failed Progress = "failed"
)

// Offer is a host's word on taking a replica.
type Offer struct {
	Kind   spec.Kind `json:"kind"`
	Memory int64     `json:"memory,omitempty"`
	// Data would stay behind if the replica left.
	Data []string `json:"data,omitempty"`
	// Unfit says what the host lacks.
	Unfit string `json:"unfit,omitempty"`
}
