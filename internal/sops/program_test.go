package sops

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// The tests in renderers use the real sops. These need one that fails as they choose.
func fakeSOPS(t *testing.T, script string) (runs func() int) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "sops"), []byte("#!/bin/sh\necho >>\"$0.runs\"\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func() int {
		lines, _ := os.ReadFile(filepath.Join(dir, "sops.runs"))
		return len(lines)
	}
}

func TestASOPSThatHangsIsEndedAndNotAskedAgainAtOnce(t *testing.T) {
	fakeSOPS(t, "exec sleep 1000")
	p, file := &Program{deadline: 100 * time.Millisecond}, &File{Binary, []byte("a")}
	if _, err := p.Whole(file); !strings.Contains(fmt.Sprint(err), "did not decrypt this file in 100ms") {
		t.Fatalf("got %v", err)
	}
	for _, r := range p.results {
		if r.retry.Sub(r.used) < time.Second {
			t.Errorf("it would be asked again after %v", r.retry.Sub(r.used))
		}
		r.retry = time.Now()
	}
	fakeSOPS(t, "cat")
	p.deadline = 0
	if printed, err := p.Whole(file); string(printed) != "a" {
		t.Errorf("the failure outlasted its time: %v", err)
	}
}

func TestSOPSRunsOnceForTheSameBytesAndIsNeverQuoted(t *testing.T) {
	runs, p := fakeSOPS(t, "cat"), &Program{}
	for _, data := range []string{"a", "b", "a", "b"} {
		if printed, err := p.Whole(&File{Binary, []byte(data)}); string(printed) != data {
			t.Fatalf("got %q, %v", printed, err)
		}
	}
	if runs() != 2 {
		t.Errorf("it ran %d times", runs())
	}
	fakeSOPS(t, "echo sesame; echo sesame >&2; exit 1")
	if _, err := p.Values(&File{YAML, []byte("a: b")}); err == nil || strings.Contains(err.Error(), "sesame") {
		t.Errorf("got %v", err)
	}
}
