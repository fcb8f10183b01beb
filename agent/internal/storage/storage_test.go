package storage

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"refit/agent/internal/plan"
	"refit/runtime"
)

func TestAPathLiesUnderTheMountOfItsNearestFolder(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink("/proc/sys", link); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]mount{
		"/proc":               {"/proc", "/proc"},
		"/proc/version":       {"/proc/version", "/proc"},
		link + "/not/made":    {"/proc/sys/not/made", "/proc"},
		"/not-made/and/below": {"/not-made/and/below", "/"},
	} {
		if got := findMount(path); got != want {
			t.Errorf("%s: got %+v, want %+v", path, got, want)
		}
	}
}

func TestAMountIsLostOnlyIfThePathStillLeadsUnderIt(t *testing.T) {
	for name, c := range map[string]struct {
		now  mount
		lost bool
	}{
		"still mounted":             {mount{"/srv/data/db", "/srv/data"}, false},
		"unmounted":                 {mount{"/srv/data/db", "/srv"}, true},
		"the bare mount point":      {mount{"/srv/data", "/"}, true},
		"given a mount of its own":  {mount{"/srv/data/db", "/srv/data/db"}, false},
		"moved, and linked to from": {mount{"/srv/database", "/"}, false},
	} {
		if c.now.lost("/srv/data") != c.lost {
			t.Errorf("%s: lost is %t", name, !c.lost)
		}
	}
}

func TestOnlyWhatABootTookFromTmpIsNotMissed(t *testing.T) {
	earlierBoot := time.Unix(1, 0)
	if !lostAtBoot("/tmp/cache", earlierBoot) || lostAtBoot("/tmp/cache", time.Now()) || lostAtBoot("/tmpfiles/cache", earlierBoot) {
		t.Error("want only a path in /tmp, and only from before this boot")
	}
}

// imageVolumes is an engine on which each image declares a volume of its own, and none of them exists.
type imageVolumes struct{ runtime.Driver }

func (imageVolumes) Storage(_ context.Context, rev runtime.Revision) ([]runtime.Storage, error) {
	return []runtime.Storage{{Name: "volume of " + rev.Facts[runtime.FactImage], Missing: true}}, nil
}

func TestAVolumeThatComesWithANewImageOfTheSameTagIsNotMissed(t *testing.T) {
	good := plan.Ref{Hash: "a", Facts: runtime.Facts{runtime.FactImage: "old"}}
	w := &plan.Workload{Name: "db", Record: plan.Record{Good: []plan.Ref{good}}}
	for image, missed := range map[string]bool{"old": true, "new": false} {
		goal := runtime.Revision{Tag: runtime.Tag{Hash: "a", Facts: runtime.Facts{runtime.FactImage: image}}}
		if _, err := Check(t.Context(), imageVolumes{}, nil, w, goal); errors.As(err, new(*MissingError)) != missed {
			t.Errorf("the %s image gives %v", image, err)
		}
	}
}
