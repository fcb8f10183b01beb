package source

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/renderers"
)

// counted opens a directory, and counts how often it is rendered.
func counted(dir string) (d *Directory, renders *int) {
	d, renders = Open(dir, "host"), new(0)
	d.render = func(fsys fs.FS, host string) (*renderers.Site, error) {
		*renders++
		return renderers.Render(fsys, host)
	}
	return d, renders
}

func TestAnUnchangedDirectoryIsRenderedOnceUnlessItHasAFault(t *testing.T) {
	for spec, want := range map[string]int{specFile: 1, specFile + "      d.conf: {source: absent}\n": 3} {
		_, dir := newSite(t)
		write(t, dir+"/refit.yaml", spec)
		d, renders := counted(dir)
		first := describe(d.Load())
		for range 2 {
			site, err := d.Load()
			if got := describe(site, err); got != first {
				t.Errorf("loaded %q, and then %q", first, got)
			}
			site.Workloads[0] = &renderers.Workload{Err: os.ErrInvalid} // which the next load must not show
		}
		if *renders != want {
			t.Errorf("%q was rendered %d times, want %d", first, *renders, want)
		}
	}
}

func TestALoadFindsAChangeThatLeftNoTraceInTheFilesTimes(t *testing.T) {
	_, dir := newSite(t)
	d, file := Open(dir, "host"), dir+"/files/app.conf"
	describe(d.Load())
	write(t, file, "two")
	d.settled.stamps[file] = lstamp(file)
	if got := describe(d.Load()); got != "two" {
		t.Errorf("loaded %q", got)
	}
}

func TestALoadThatMetAnErrorIsNotReused(t *testing.T) {
	_, dir := newSite(t)
	d, renders := counted(dir)
	render := d.render
	d.render = func(fsys fs.FS, host string) (*renderers.Site, error) {
		_, _ = fs.ReadDir(fsys, "refit.yaml") // passed over, as by a glob
		return render(fsys, host)
	}
	for range 2 {
		if got := describe(d.Load()); strings.HasPrefix(got, "error") {
			t.Fatal(got)
		}
	}
	if *renders != 2 {
		t.Errorf("rendered %d times", *renders)
	}
}

func TestALoadTakesAnEarlyRenderingOnlyIfItIsWhole(t *testing.T) {
	for name, tt := range map[string]struct {
		then    func(d *Directory, file *os.File)
		want    string
		renders int
	}{
		"the save was over": {func(_ *Directory, file *os.File) { must(t, file.Close()) }, "half", 2},
		"the save went on": {func(_ *Directory, file *os.File) {
			_, err := file.WriteString(" and half")
			must(t, errors.Join(err, file.Close()))
		}, "half and half", 3},
		"it went on and left no trace in the file's times": {func(d *Directory, file *os.File) {
			_, err := file.WriteAt([]byte("full"), 0)
			must(t, errors.Join(err, file.Close()))
			d.early.seen.stamps[file.Name()] = lstamp(file.Name())
		}, "full", 3},
		"the file is still open": {func(*Directory, *os.File) {}, "busy: ", 2},
	} {
		_, dir := newSite(t)
		d, renders := counted(dir)
		describe(d.Load())
		file, err := os.Create(dir + "/files/app.conf")
		must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		_, err = file.WriteString("half")
		must(t, err)
		d.renderEarly()
		d.renderEarly() // as a file that keeps changing would bring about
		tt.then(d, file)
		if got := strings.TrimSuffix(read(d), file.Name()+" is still open for writing"); got != tt.want || *renders != tt.renders {
			t.Errorf("%s: loaded %q after %d renders, want %q after %d", name, got, *renders, tt.want, tt.renders)
		}
	}
}

func TestACopyThatBeginsAfterTheEarlyRenderingIsAwaited(t *testing.T) {
	base, d := newBusySite(t)
	read(d)
	write(t, base+"/site/conf.d/a.conf", "copied")
	d.renderEarly()
	file := openForEditing(t, base+"/site/conf.d/.b.conf.Xy12zQ") // rsync's next file
	if got, want := read(d), "wait[app]: "+file.Name()+" is still open for writing"; got != want {
		t.Errorf("loaded %q, want %q", got, want)
	}
}

func TestAnEditIsRenderedBeforeItIsLoaded(t *testing.T) {
	_, dir := newSite(t)
	d := Open(dir, "host")
	describe(d.Load())
	startWatch(t, d, func() {})
	write(t, dir+"/files/app.conf", "two")
	lab.Eventually(t, "an early rendering", func() bool {
		if !d.mu.TryLock() {
			return false
		}
		defer d.mu.Unlock()
		write(t, dir+"/files/app.conf", "two") // in case this lock has kept it from the last one
		return d.early != nil
	})
}

func TestLoadsShareTheWorkloadsThatAnEditLeftAlone(t *testing.T) {
	_, dir := newSite(t)
	d := Open(dir, "host")
	workload := func() *renderers.Workload {
		site, err := d.Load()
		must(t, err)
		return site.Workloads[0]
	}
	first := workload()
	write(t, dir+"/refit.yaml", specFile+"# a comment\n")
	if workload() != first {
		t.Error("the workload is kept twice")
	}
	write(t, dir+"/refit.yaml", "# a comment\n"+specFile)
	if moved := workload(); moved.Pos.Line != first.Pos.Line+1 {
		t.Errorf("it is on line %d, and was on %d", moved.Pos.Line, first.Pos.Line)
	}
}
