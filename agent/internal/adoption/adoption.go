// Package adoption finds out whether a new workload may replace an object that refit did not make, and what that would change.
package adoption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
	"refit/spec"
)

// ReviewTimeout bounds the review of one adoption, for which the engine walks the original's whole image.
const ReviewTimeout = 2 * time.Minute

// Review is what is known of an adoption before anything stops.
type Review struct {
	// Original is nil if there is nothing to adopt.
	Original *runtime.Original
	// Notes say what will differ.
	Notes []string
	// Refusal says why it must not be adopted.
	Refusal error
	// JobDone is set if the workload is a job whose work the original has done.
	JobDone bool
}

// Applies reports whether the workload may have an original: it has no instance that has run, and has not begun an adoption.
// A container that has run before has one if another program has replaced it, as Kolla-Ansible does in an upgrade.
func Applies(w *plan.Workload) bool {
	current := w.Current()
	return mayAdopt(w.Kind, w.Record) && (current == nil || current.State == runtime.Created)
}

// mayAdopt reports whether the record allows an adoption to begin. Only a container can be adopted after it has run.
func mayAdopt(kind spec.Kind, record plan.Record) bool {
	return record.Original == nil && (len(record.Good) == 0 || kind == spec.KindContainer)
}

// NeverRan reports whether the workload is new, and has not begun an adoption.
func NeverRan(w *plan.Workload) bool { return Applies(w) && len(w.Record.Good) == 0 }

// ImportedFrom is the name of the workload's original, if that need not be its own. It no longer counts once the workload has run.
func ImportedFrom(rules spec.Rules, record plan.Record) string {
	if len(record.Good) > 0 {
		return ""
	}
	return rules.Adopts
}

// downgrades reports whether rev has the image from before another program gave the original a new one.
func downgrades(rev runtime.Revision, record plan.Record, original runtime.Original) bool {
	had, image := record.Images(), rev.Facts[runtime.FactImage]
	// An image that is not pulled is known by the hash.
	same := slices.Contains(had, image) || image == "" && rev.Hash == record.LastGood().Hash
	return same && !slices.Contains(had, original.Image)
}

// Examine reviews the adoption of whatever rev would replace. It changes nothing.
func Examine(ctx context.Context, driver runtime.Driver, rev runtime.Revision, rules spec.Rules, record plan.Record, leaveData bool) (Review, error) {
	adopter, adopts := driver.(runtime.Adopter)
	if !adopts {
		return Review{}, nil
	}
	original, obstacle := adopter.Original(ctx, rev, ImportedFrom(rules, record))
	if original == nil {
		return Review{}, obstacle
	}
	review := Review{Original: original}
	switch data, onlyData := errors.AsType[*runtime.DataLeftError](obstacle); {
	case downgrades(rev, record, *original):
		review.Refusal = fmt.Errorf("%s cannot be adopted: it has a new image, which may have migrated data, and %s still has an earlier one; "+
			"give it that image, as by importing again, or remove the container yourself and deploy", original.Name, rev.Name)
	case onlyData && leaveData:
		review.Notes = []string{"data is left behind: " + data.Reason}
	case onlyData:
		review.Refusal = fmt.Errorf("%s cannot be adopted: %w; `refit deploy --adopt --leave-data %s` goes on without that data", original.Name, obstacle, rev.Name)
	case obstacle != nil:
		review.Refusal = fmt.Errorf("%s cannot be adopted: %w", original.Name, obstacle)
	}
	if unit := original.Unit; unit != nil && review.Refusal == nil {
		review.Notes = append(review.Notes, fmt.Sprintf("the unit %s will be %s, and put back if the adoption fails", unit.Name, UnitChange(*unit)))
	}
	comparer, compares := driver.(runtime.Comparer)
	if !compares {
		return review, nil
	}
	comparison, err := comparer.Compare(ctx, *original, rev)
	if err != nil {
		if review.Refusal == nil {
			review.Refusal = fmt.Errorf("%s cannot be adopted, as it could not be compared: %w", original.Name, err)
		}
		return review, nil
	}
	for _, difference := range comparison.Differences {
		review.Notes = append(review.Notes, fmt.Sprintf("differs from %s: %s", original.Name, difference))
	}
	review.JobDone = comparison.Completed && (rules.Job == spec.JobOnce || rules.Job == spec.JobOnChange && !comparison.OtherWork ||
		rules.Job == spec.JobOnImageChange && original.Image == rev.Facts[runtime.FactImage])
	switch {
	case review.JobDone:
		review.Notes = append(review.Notes, original.Name+" has completed, so the job does not run again")
	case comparison.Completed && rules.Job != "":
		review.Notes = append(review.Notes, original.Name+" has completed, but the job has changed and runs again; with `job: once` it would not")
	case comparison.Completed:
		review.Notes = append(review.Notes, original.Name+" has exited with code 0, and refit will start it again; if it is meant to end, add `job: once`")
	}
	return review, nil
}

// UnitChange says what an adoption does to the original's unit.
func UnitChange(unit runtime.Unit) string {
	switch {
	case !unit.Running:
		return "disabled"
	case len(unit.Links) == 0:
		return "stopped"
	}
	return "stopped and disabled"
}

// RivalUnits names each unit that works against refit on rev, with the next step after a semicolon.
func RivalUnits(ctx context.Context, driver runtime.Driver, w *plan.Workload, rev runtime.Revision) (texts []string) {
	finder, finds := driver.(runtime.UnitFinder)
	if !finds {
		return nil
	}
	for _, unit := range finder.RivalUnits(ctx, rev) {
		next := fmt.Sprintf("run `systemctl disable --now %s`, and then `refit deploy %s`", runtime.ShellWord(unit.Name), rev.Name)
		if unit.EndsWithAdoption && Applies(w) {
			next = fmt.Sprintf("`refit deploy --adopt %s` disables it along with its container, and `systemctl disable --now %s` by itself", rev.Name, runtime.ShellWord(unit.Name))
		}
		texts = append(texts, fmt.Sprintf("the unit %s runs `%s`, and so works against refit; %s", unit.Name, unit.Command, next))
	}
	return texts
}
