package main

import (
	"strings"
	"testing"
)

func TestAReasonThatTheHeadlineGivesIsNotRepeated(t *testing.T) {
	var output strings.Builder
	const renamed = "it was renamed to mine"
	change{action: "replace", name: "web", kind: "container", condition: renamed, reasons: []string{renamed, "a.conf changed"}}.print(&printer{w: &output})
	if want := "~ replace  web  container  (it was renamed to mine)\n    a.conf changed\n"; output.String() != want {
		t.Errorf("got:\n%swant:\n%s", &output, want)
	}
}
