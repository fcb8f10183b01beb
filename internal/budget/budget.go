// Package budget bounds the work and memory of a whole directory. Limits on single files and
// templates cannot: a few lines use one template, preset or folder a thousand times.
package budget

import (
	"fmt"
	"sync/atomic"
)

// maxSteps is some seconds of work, or 500 MB of text.
const maxSteps = 50_000_000

// Work is a sort of work, with a price in steps.
type Work int

// The sorts of work.
const (
	TemplateStep Work = iota
	// ParsedByte is one that may become a node of a tree, as in YAML or a template.
	ParsedByte
	// ScannedByte is one of INI or JSON, which are far cheaper to read.
	ScannedByte
	// HeldByte is one that is read, or kept as a result.
	HeldByte
	// Value is a key, item or port that is built, or a name that is compared with a misspelt one.
	Value
	// Path is one that is looked up.
	Path
	Problem
	// Member is a host or a group, each time that it is found in a group.
	Member
)

// Prices are in tenths of a step, and follow what each costs in time or memory.
var prices = [...]struct {
	tenths int64
	name   string
}{
	TemplateStep: {10, "running templates"},
	ParsedByte:   {30, "parsing"},
	ScannedByte:  {3, "INI and JSON"},
	HeldByte:     {1, "the size of files and text"},
	Value:        {200, "the number of values"},
	Path:         {1000, "the number of files"},
	Problem:      {10_000, "errors and warnings"},
	Member:       {20, "groups and their hosts"},
}

// Budget is safe for concurrent use. Its zero value is unspent, and nil has no limit.
type Budget struct {
	total    atomic.Int64
	byWork   [len(prices)]atomic.Int64
	exceeded atomic.Pointer[error]
}

// Spend pays for n units of work. Once it has failed it always fails, with the same error.
func (b *Budget) Spend(work Work, n int) error {
	return b.spendTenths(work, int64(n)*prices[work].tenths)
}

func (b *Budget) spendTenths(work Work, tenths int64) error {
	if b == nil {
		return nil
	}
	b.byWork[work].Add(tenths)
	if b.total.Add(tenths) > maxSteps*10 && b.exceeded.Load() == nil {
		b.exceeded.CompareAndSwap(nil, new(fmt.Errorf(
			"the directory takes more than %d steps in all, most of them for %s; look for something large that is used many times",
			maxSteps, prices[b.dearest()].name)))
	}
	return b.Err()
}

// Add pays for all that another has spent. So work that is done once for many hosts counts for each of them.
func (b *Budget) Add(other *Budget) error {
	if b != nil {
		b.exceeded.CompareAndSwap(nil, other.exceeded.Load())
	}
	for work := range Work(len(prices)) {
		_ = b.spendTenths(work, other.byWork[work].Load()) // a failure stays
	}
	return b.Err()
}

// Err is not nil once too much has been spent.
func (b *Budget) Err() error {
	if b == nil || b.exceeded.Load() == nil {
		return nil
	}
	return *b.exceeded.Load()
}

func (b *Budget) dearest() Work {
	var dearest Work
	for work := range Work(len(prices)) {
		if b.byWork[work].Load() > b.byWork[dearest].Load() {
			dearest = work
		}
	}
	return dearest
}
