package spec

import (
	_ "crypto/sha256" // the reference parser accepts only digests whose hash is linked in
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"refit/internal/lazy"
)

// containerEntry has Compose's keys, in every syntax that Compose gives them.
type containerEntry struct {
	commonKeys
	programKeys
	storageKeys
	networkKeys
	privilegeKeys
	limitKeys
	Image         imageName             `yaml:"image,required"`
	PullPolicy    string                `yaml:"pull_policy" enum:"always,never,missing,if_not_present"`
	Platform      string                `yaml:"platform"`
	ContainerName at[string]            `yaml:"container_name"`
	Adopts        at[string]            `yaml:"adopts"`
	Command       commandLine           `yaml:"command"`
	Entrypoint    commandLine           `yaml:"entrypoint"`
	WorkingDir    absolutePath          `yaml:"working_dir"`
	Runtime       string                `yaml:"runtime"`
	Init          *bool                 `yaml:"init"`
	TTY           bool                  `yaml:"tty"`
	StdinOpen     bool                  `yaml:"stdin_open"`
	Labels        map[string]at[string] `yaml:"labels,list"`
	Logging       loggingEntry          `yaml:"logging"`
	Healthcheck   healthcheckEntry      `yaml:"healthcheck"`
}

type loggingEntry struct {
	Driver  string            `yaml:"driver"`
	Options map[string]string `yaml:"options"`
}

var engineNames = lazy.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)

func (r *report) checkEngineName(pos Pos, what, name string) {
	if !engineNames.MatchString(name) {
		r.fail(pos, "%q cannot name a %s; write letters, digits, -, _ and ., starting with a letter or digit", name, what)
	}
}

func (e *containerEntry) define(w *draft) Definition {
	c := &Container{
		Image:         string(e.Image),
		PullPolicy:    unless(e.PullPolicy, "missing", "if_not_present"),
		Platform:      strings.ToLower(e.Platform),
		ContainerName: unless(e.ContainerName.Value, w.defaultContainerName()),
		Command:       e.Command,
		Entrypoint:    e.Entrypoint,
		Environment:   e.environment(w),
		WorkingDir:    string(e.WorkingDir),
		Runtime:       e.Runtime,
		Init:          e.Init,
		TTY:           e.TTY,
		StdinOpen:     e.StdinOpen,
		Labels:        w.labels(e.Labels),
		Logging:       e.Logging.logging(),
		Healthcheck:   e.Healthcheck.healthcheck(),
		Lifecycle:     e.apply(w, e.common()),
	}
	if e.ContainerName.Valid {
		w.checkEngineName(e.ContainerName.Pos, "container", e.ContainerName.Value)
	}
	if w.Rules.Adopts = e.Adopts.Value; e.Adopts.Valid {
		w.checkEngineName(e.Adopts.Pos, "container", e.Adopts.Value)
		if e.Job == JobManual {
			w.fail(e.Adopts.Pos, "a manual job starts nothing that could take a container's place; remove adopts, and remove that container yourself")
		}
	}
	e.applyStorage(w, c)
	e.applyNetwork(w, c)
	e.applyInterfaces(w, c)
	e.applyPrivileges(w, c)
	e.applyLimits(w, c)
	return c
}

func (e loggingEntry) logging() Logging {
	return Logging{Driver: e.Driver, Options: nilIfEmpty(e.Options)}
}

// nilIfEmpty keeps `{}` from making a struct differ from its zero value, which encodes to nothing.
func nilIfEmpty(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

func (r *report) labels(written map[string]at[string]) map[string]string {
	labels := map[string]string{}
	for name, label := range written {
		if strings.HasPrefix(name, "refit.") {
			r.fail(label.Pos, `labels that start with "refit." are refit's own; rename %q`, name)
		}
		labels[name] = label.Value
	}
	return nilIfEmpty(labels)
}

// imageName is an image in its shortest spelling, with its tag.
type imageName string

func (v *imageName) UnmarshalText(text []byte) error {
	if err := refuseInterpolation(string(text)); err != nil {
		return err
	}
	ref, err := reference.ParseAnyReference(string(text))
	if err != nil {
		return fmt.Errorf("%q is no image name; write one in lower case, such as nginx:1.27 or registry.example.org/team/app:2", text)
	}
	if named, ok := ref.(reference.Named); ok {
		ref = reference.TagNameOnly(named)
	}
	*v = imageName(reference.FamiliarString(ref))
	return nil
}

// shareWith resolves `service:NAME` in the field, once all workloads are loaded.
func (w *draft) shareWith(field *string, pos Pos) {
	if name, ok := strings.CutPrefix(*field, "service:"); ok {
		dependency := Dependency{Name: name, Condition: ConditionStarted, Restart: true}
		w.needs = append(w.needs, need{Dependency: dependency, pos: pos, namespace: field})
	}
}

// namespace sets a field that takes one of the modes, service:NAME or container:NAME.
func (w *draft) namespace(field *string, key string, written at[string], modes ...string) {
	*field = written.Value
	kind, name, _ := strings.Cut(written.Value, ":")
	if shared := name != "" && (kind == "service" || kind == "container"); shared {
		w.shareWith(field, written.Pos)
	} else if written.Value != "" && !slices.Contains(modes, written.Value) {
		w.fail(written.Pos, "%s cannot be %q; write %s, service:NAME or container:NAME", key, written.Value, strings.Join(modes, ", "))
	}
}
