package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing/fstest"

	images "github.com/distribution/reference"

	"refit/renderers"
	"refit/spec"
)

// checkInventory finds out, before genconfig runs, whether refit can read the operator's variables.
func (k *kollaImport) checkInventory() error {
	files, err := k.trial(nil)
	if err != nil {
		return err
	}
	for _, folder := range []string{kollaFolder, factsFolder} {
		files[folder] = &fstest.MapFile{Mode: os.ModeDir}
	}
	hosts := append(spec.Hosts(files), "localhost") // with no host, any name brings out the cause
	if _, err := renderers.Render(files, hosts[0]); err != nil {
		return fmt.Errorf("nothing was written, as refit cannot read this as it is: %w", firstProblem(err))
	}
	return nil
}

// trial is the directory as a first import would write it. Whatever the operator has added to the spec since is no difference from Kolla.
func (k *kollaImport) trial(containers []*kollaContainer) (fstest.MapFS, error) {
	main, mainErr := k.mainSpec(containers)
	generated, generatedErr := k.generatedSpec(containers, nil, nil)
	files := fstest.MapFS{}
	for _, part := range []fileSet{k.own, k.generated, {specFile: main, kollaSpec: generated}} {
		for name, file := range part {
			if file.link == "" {
				files[name] = &fstest.MapFile{Data: file.data, Mode: file.mode}
			}
		}
	}
	return files, errors.Join(mainErr, generatedErr)
}

// renderHosts calls visit for each container on each host. The workload is nil where the directory does not put it.
func (k *kollaImport) renderHosts(ctx context.Context, containers []*kollaContainer, visit func(*kollaContainer, string, *renderers.Workload) error) error {
	files, err := k.trial(containers)
	if err != nil {
		return err
	}
	directory := renderers.NewKeys(k.Identity, false).Open(files)
	for _, host := range spec.Hosts(files) {
		site, err := directory.Render(host)
		if err != nil {
			return firstProblem(err)
		}
		workloads := map[string]*renderers.Workload{}
		for _, w := range site.Workloads {
			workloads[w.Name] = w
		}
		for _, c := range containers {
			if err := errors.Join(ctx.Err(), visit(c, host, workloads[c.name])); err != nil {
				return err
			}
		}
	}
	return nil
}

// prove renders each host, and keeps each file as it is that does not come out as genconfig's.
// It ends with a render in which all do.
func (k *kollaImport) prove(ctx context.Context) error {
	const rounds = 4 // one each for placements, files that fail and files that differ, and the last
	for range rounds {
		var failing []*kollaContainer
		proven := true
		err := k.renderHosts(ctx, k.containers, func(c *kollaContainer, host string, w *renderers.Workload) error {
			switch _, runs := c.images[host]; {
			case !runs && w != nil:
				c.hosts, proven = sortedKeys(c.images), false
				k.notes.add(c.name, "it is left out on %s, where its group puts it but genconfig did not configure it", host)
			case !runs:
			case w == nil:
				return fmt.Errorf("Kolla runs %s on %s, but its variables and inventory alone do not say so", c.name, host)
			case w.Err != nil:
				failing, proven = append(failing, c), false
			default:
				same, err := k.compare(c, host, w)
				proven = proven && same
				return err
			}
			return nil
		})
		for _, c := range k.containers {
			if err == nil && slices.Contains(failing, c) {
				err = k.keepFailing(ctx, c)
			}
		}
		if err != nil {
			return fmt.Errorf("nothing was written: %w", err)
		}
		if proven {
			return nil
		}
	}
	return errors.New("nothing was written, as even the files that are kept as they are do not come out as genconfig's")
}

func (k *kollaImport) compare(c *kollaContainer, host string, w *renderers.Workload) (same bool, err error) {
	if container, _ := w.Definition.(*spec.Container); container == nil || !sameImage(container.Image, c.images[host]) {
		return false, fmt.Errorf("Kolla gives %s another image than its variables do; move what you pass with -e into %s", c.name, globalsFile)
	}
	rendered := map[string][]byte{}
	for _, file := range w.Files {
		rendered[file.Path] = file.Content
	}
	same = true
	for _, destination := range sortedKeys(c.files) {
		file := c.files[destination]
		record := file.records[host]
		if got, found := rendered[destination]; record == nil || found && bytes.Equal(got, k.relative(record.Content)) {
			continue
		}
		if same = false; file.keptFor == "" {
			err = errors.Join(err, k.keep(c, destination, fmt.Sprintf("line %d differs from genconfig's on %s", firstDifference(rendered[destination], k.relative(record.Content)), host)))
		}
	}
	return same, err
}

func sameImage(a, b string) bool {
	first, firstErr := images.ParseDockerRef(a)
	second, secondErr := images.ParseDockerRef(b)
	return a == b || firstErr == nil && secondErr == nil && first.String() == second.String()
}

func firstDifference(a, b []byte) (line int) {
	i := 0
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	return 1 + bytes.Count(a[:i], []byte("\n"))
}

// keepFailing finds the files that make a container invalid, by rendering it once without files and once with each.
func (k *kollaImport) keepFailing(ctx context.Context, c *kollaContainer) error {
	destinations := append([]string{""}, sortedKeys(c.files)...)
	parts := make([]*kollaContainer, len(destinations))
	for i, destination := range destinations {
		part := *c
		part.name, part.files = fmt.Sprintf("part-%d", i), maps.Clone(c.files)
		maps.DeleteFunc(part.files, func(name string, _ *kollaFile) bool { return name != destination })
		parts[i] = &part
	}
	return k.renderHosts(ctx, parts, func(part *kollaContainer, host string, w *renderers.Workload) error {
		destination := destinations[slices.Index(parts, part)]
		switch _, runs := c.images[host]; {
		case !runs || w == nil || w.Err == nil:
			return nil
		case destination == "":
			return fmt.Errorf("refit cannot describe %s on %s: %w", c.name, host, firstProblem(w.Err))
		case c.files[destination].keptFor != "":
			return nil
		}
		return k.keep(c, destination, firstProblem(w.Err).Error())
	})
}

// firstProblem leaves out a place in the generated spec, whose lines are not yet those that will be written.
func firstProblem(err error) error {
	first := spec.Problems(err)[0]
	if first.File == kollaSpec {
		return errors.New(first.Message)
	}
	return errors.New(first.Error()) // as text, so that what is said around it is printed too
}
