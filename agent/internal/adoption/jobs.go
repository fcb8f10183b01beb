package adoption

import (
	"context"
	"fmt"
	"slices"

	"refit/agent/internal/plan"
	"refit/agent/internal/store"
	"refit/internal/lazy"
	"refit/renderers"
	"refit/runtime"
	"refit/spec"
)

// Job is a job that is due to run, with the services whose data it may work on.
type Job struct {
	Workload
	Services []Workload
	// Invalid names a workload that may be one of them, but of which the directory cannot tell.
	Invalid string
	// RanBefore is set if it has completed, or counted as done, before. Earlier adoptions then say nothing about it.
	RanBefore bool
	// untouched are its data mounts that no workload used under refit before the job was added.
	untouched []spec.Mount
}

// Workload is what the directory says of one, with the facts that are known.
type Workload struct {
	*renderers.Workload
	Facts runtime.Facts
	// Predates is set if refit ran it before the job was added to the directory.
	Predates bool
}

// JobReview says whether a job's work was done before refit came.
type JobReview struct {
	Done bool
	// Note says why it is done, or why it has to run on adopted data.
	Note string
	// Refusal says why it can neither run nor count as done yet.
	Refusal error
}

// MayBeDone reports whether the workload is a job that an adoption can make unnecessary.
func MayBeDone(w *plan.Workload) bool {
	if w.Desired == nil || slices.ContainsFunc(w.Instances, plan.Active) {
		return false
	}
	job := w.Desired.Rules.Job
	return NeverRan(w) && SetsUpData(job) || job == spec.JobOnImageChange && len(w.Record.Good) > 0
}

// SetsUpData reports whether it is a sort of job for bootstraps and migrations.
func SetsUpData(job spec.Job) bool { return job == spec.JobOnce || job == spec.JobOnImageChange }

// NewJob picks the job's services: those that wait for it, also by way of other jobs, and those that share its data.
// invalid names a workload that has never run and is not among all, if there is one.
func NewJob(own Workload, all []Workload, invalid string) *Job {
	job, awaited := &Job{Workload: own}, []string{own.Name}
	waits := func(w Workload) bool {
		return slices.ContainsFunc(w.Rules.DependsOn, func(dep spec.Dependency) bool { return slices.Contains(awaited, dep.Name) })
	}
	for known := 0; known < len(awaited); {
		known = len(awaited)
		for _, w := range all {
			if w.Rules.Job != "" && !slices.Contains(awaited, w.Name) && waits(w) {
				awaited = append(awaited, w.Name)
			}
		}
	}
	data := dataMounts(own.Definition)
	job.untouched = slices.Clone(data)
	for _, w := range all {
		if w.Rules.Job == "" && (waits(w) || slices.ContainsFunc(data, w.hasMount)) {
			job.Services = append(job.Services, w)
		}
		if w.Predates {
			job.untouched = slices.DeleteFunc(job.untouched, w.hasMount)
		}
		if w.Rules.Adopts != "" || slices.ContainsFunc(mounts(w.Definition), func(m spec.Mount) bool { return m.Volume.Adopt }) {
			job.Invalid = invalid // only a directory that was imported has reason to wait
		}
	}
	return job
}

func (w Workload) hasMount(m spec.Mount) bool {
	return slices.ContainsFunc(mounts(w.Definition), func(own spec.Mount) bool { return own.Type == m.Type && own.Source == m.Source })
}

func mounts(definition spec.Definition) []spec.Mount {
	if c, isContainer := definition.(*spec.Container); isContainer {
		return c.Mounts
	}
	return nil
}

// noData is where containers mount logs, sockets and devices, which unrelated ones share.
var noData = lazy.MustCompile(`^/(?:var/log|var/run|run|dev|proc|sys|tmp|lib/modules|etc/localtime|etc/timezone)(?:/|$)`)

func dataMounts(definition spec.Definition) []spec.Mount {
	return slices.DeleteFunc(slices.Clone(mounts(definition)), func(m spec.Mount) bool {
		return m.Source == "" || m.ReadOnly || noData.MatchString(m.Target)
	})
}

// Review finds out whether the job's data was set up by others. It changes nothing. A job with an original of its own is left to Examine.
func (j *Job) Review(ctx context.Context, drivers map[spec.Kind]runtime.Driver, st *store.Store, adopt bool) (JobReview, error) {
	if own, err := findOriginal(ctx, drivers, st, j.Workload, j.Rules.Adopts); own != nil && !j.RanBefore || err != nil {
		return JobReview{}, err
	}
	anyway := fmt.Sprintf("`refit reconfigure --force %s` runs it anyway", j.Name)
	var review JobReview
	for _, service := range j.Services {
		image, origin, err := originOf(ctx, drivers, st, service)
		switch {
		case err != nil:
			return JobReview{}, fmt.Errorf("finding out whether %s has data already: %w", service.Name, err)
		case origin == notAdopted, origin == adopted && (j.RanBefore || service.Predates):
		case origin == toBeAdopted && !adopt:
			return JobReview{Refusal: fmt.Errorf("it is not run, as %s has data already and is yet to be adopted; use `refit deploy --adopt`, or %s", service.Name, anyway)}, nil
		case review.Note != "" && !review.Done:
		case j.Rules.Job == spec.JobOnce:
			return JobReview{Done: true, Note: fmt.Sprintf("it counts as done and does not run, as %s is adopted with its data; %s", service.Name, anyway)}, nil
		case image != "" && image != service.Facts[runtime.FactImage] && image != j.Facts[runtime.FactImage]:
			review = JobReview{Note: fmt.Sprintf("it runs on the adopted data, as %s gets another image than its original had", service.Name)}
		case !review.Done:
			review = JobReview{Done: true, Note: fmt.Sprintf("it counts as done and does not run, as %s is adopted with its data and needs no migration; %s", service.Name, anyway)}
		}
	}
	if review.Note == "" && j.Rules.Job == spec.JobOnce {
		volume, err := j.adoptedVolume(ctx, drivers[j.Kind], st)
		if volume != "" || err != nil {
			return JobReview{Done: err == nil, Note: fmt.Sprintf("it counts as done and does not run, as its %s is adopted with its data; %s", volume, anyway)}, err
		}
	}
	if j.Invalid != "" && !review.Done && !j.RanBefore {
		return JobReview{Refusal: fmt.Errorf("it is not run while %s is invalid, which may have data already; mend that, or %s", j.Invalid, anyway)}, nil
	}
	return review, nil
}

// origin says whether a service has its data from an object that refit did not make.
type origin int

const (
	notAdopted origin = iota
	toBeAdopted
	beingAdopted
	adopted
)

// originOf also returns the original's image, if it has one.
func originOf(ctx context.Context, drivers map[spec.Kind]runtime.Driver, st *store.Store, service Workload) (image string, _ origin, _ error) {
	record, err := st.Record(service.Name)
	if err == nil && mayAdopt(service.Kind, record) {
		original, lookupErr := findOriginal(ctx, drivers, st, service, ImportedFrom(service.Rules, record))
		if lookupErr != nil {
			return "", notAdopted, lookupErr
		} else if original != nil {
			return original.Image, toBeAdopted, nil
		}
		record, err = st.Record(service.Name) // it may have been set aside just now
	}
	switch {
	case record.Original != nil:
		return record.Original.Image, beingAdopted, err
	case record.Adopted != nil:
		return record.Adopted.Image, adopted, err
	}
	return "", notAdopted, err
}

// findOriginal also returns one that cannot be adopted yet.
func findOriginal(ctx context.Context, drivers map[spec.Kind]runtime.Driver, st *store.Store, w Workload, importedFrom string) (*runtime.Original, error) {
	adopter, adopts := drivers[w.Kind].(runtime.Adopter)
	if !adopts {
		return nil, nil
	}
	original, err := adopter.Original(ctx, st.ForDriver(w.Workload, w.Facts), importedFrom)
	if original != nil {
		err = nil
	}
	return original, err
}

// adoptedVolume names one of the job's volumes that others have made and filled, or returns "".
func (j *Job) adoptedVolume(ctx context.Context, driver runtime.Driver, st *store.Store) (string, error) {
	lister, lists := driver.(runtime.StorageLister)
	c, isContainer := j.Definition.(*spec.Container)
	if !lists || !isContainer {
		return "", nil
	}
	rev, withData := st.ForDriver(j.Workload.Workload, j.Facts), *c
	withData.Mounts, rev.Definition = j.untouched, &withData
	all, err := lister.Storage(ctx, rev)
	if i := slices.IndexFunc(all, func(s runtime.Storage) bool { return s.Adopted }); i >= 0 {
		return all[i].Name, nil
	}
	return "", err
}
