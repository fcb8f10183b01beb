package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"refit/internal/lazy"
	"refit/internal/suggest"
)

type limitKeys struct {
	Sysctls        map[string]string          `yaml:"sysctls,list"`
	Ulimits        map[string]at[ulimitEntry] `yaml:"ulimits"`
	ShmSize        byteSize                   `yaml:"shm_size"`
	MemLimit       byteSize                   `yaml:"mem_limit"`
	MemReservation at[byteSize]               `yaml:"mem_reservation"`
	MemswapLimit   at[swapLimit]              `yaml:"memswap_limit"`
	OOMScoreAdj    at[int]                    `yaml:"oom_score_adj"`
	CPUs           nanoCPUs                   `yaml:"cpus"`
	CPUShares      at[int64]                  `yaml:"cpu_shares"`
	CPUSet         cpuList                    `yaml:"cpuset"`
	PidsLimit      int64                      `yaml:"pids_limit"`
}

type ulimitEntry struct {
	Both *int64 `yaml:",short"`
	Soft int64  `yaml:"soft,required"`
	Hard int64  `yaml:"hard,required"`
}

var ulimitNames = strings.Fields("core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime sigpending stack")

func (k *limitKeys) applyLimits(w *draft, c *Container) {
	c.Sysctls, c.PidsLimit = k.Sysctls, k.PidsLimit
	c.ShmSize, c.MemLimit, c.NanoCPUs = int64(k.ShmSize), int64(k.MemLimit), int64(k.CPUs)
	c.MemReservation, c.MemswapLimit, c.OOMScoreAdj = int64(k.MemReservation.Value), int64(k.MemswapLimit.Value), k.OOMScoreAdj.Value
	c.CPUShares, c.CPUSet = k.CPUShares.Value, string(k.CPUSet)
	k.checkLimits(w, c)
	c.Ulimits = map[string]Ulimit{}
	for name, written := range k.Ulimits {
		if !slices.Contains(ulimitNames, name) {
			w.fail(written.Pos, "unknown ulimit %q; %s", name, suggest.Hint(name, ulimitNames, "write one of "+strings.Join(ulimitNames, ", ")))
		}
		if written.Valid {
			c.Ulimits[name] = written.Value.ulimit(&w.report, written.Pos)
		}
	}
}

// checkLimits refuses what the engine would refuse only at the start.
func (k *limitKeys) checkLimits(w *draft, c *Container) {
	if c.MemswapLimit > 0 && (c.MemLimit == 0 || c.MemswapLimit < c.MemLimit) {
		w.fail(k.MemswapLimit.Pos, "memswap_limit counts memory and swap together; set a mem_limit that is no larger")
	}
	if c.MemLimit > 0 && c.MemReservation > c.MemLimit {
		w.fail(k.MemReservation.Pos, "mem_reservation is above mem_limit; lower it")
	}
	if c.OOMScoreAdj < -1000 || c.OOMScoreAdj > 1000 {
		w.fail(k.OOMScoreAdj.Pos, "oom_score_adj cannot be %d; write a number from -1000 to 1000", c.OOMScoreAdj)
	}
	if c.CPUShares != 0 && (c.CPUShares < 2 || c.CPUShares > 262144) {
		w.fail(k.CPUShares.Pos, "cpu_shares cannot be %d; write a number from 2 to 262144, where 1024 is the usual share", c.CPUShares)
	}
}

// swapLimit is a size, or -1 for no limit.
type swapLimit int64

func (v *swapLimit) UnmarshalText(text []byte) error {
	if string(text) == "-1" {
		*v = -1
		return nil
	}
	return (*byteSize)(v).UnmarshalText(text)
}

// cpuList names CPUs by number, as in 0-3,8.
type cpuList string

var cpuRange = lazy.MustCompile(`^(\d{1,4})(?:-(\d{1,4}))?$`)

func (v *cpuList) UnmarshalText(text []byte) error {
	if *v = cpuList(strings.ReplaceAll(string(text), ", ", ",")); *v == "" {
		return nil
	}
	for part := range strings.SplitSeq(string(*v), ",") {
		match := cpuRange.FindStringSubmatch(part)
		if match == nil {
			return fmt.Errorf("%q is no list of CPUs; write one such as 0-3 or \"0,2\"", text)
		}
		first, _ := strconv.Atoi(match[1])
		if last, err := strconv.Atoi(match[2]); err == nil && last < first {
			return fmt.Errorf("the range of CPUs %s runs backwards; write %d-%d", part, last, first)
		}
	}
	return nil
}

func (e ulimitEntry) ulimit(r *report, pos Pos) Ulimit {
	const unlimited = -1
	if e.Both != nil {
		return Ulimit{Soft: *e.Both, Hard: *e.Both}
	}
	if e.Hard != unlimited && (e.Soft == unlimited || e.Soft > e.Hard) {
		r.fail(pos, "the soft limit is above the hard one; lower it")
	}
	return Ulimit{Soft: e.Soft, Hard: e.Hard}
}
