package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

// Examiner is a Driver, or Bridges, with checks of its own for `refit doctor`.
type Examiner interface {
	// Examine runs the checks, and leaves the host as it found it. For a Driver, it is called only once List has
	// answered. With an error, the findings are those made until then.
	Examine(ctx context.Context, exam Exam) ([]Finding, error)
}

// Exam tells an Examiner what belongs on the host.
type Exam struct {
	// Declared are the site's workloads. It is nil if the directory cannot tell, and nothing of the site is an orphan then.
	Declared map[string]bool
	// Sites are those that the state folder knows, and the one examined.
	Sites map[string]bool
	// Bridges is what the directory asks of the bridges.
	Bridges WantedBridges
}

// Finding is the result of one check.
type Finding struct {
	// Check is one of the topics below.
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Text    string  `json:"text"`
	// Fix is what the operator can do, unless all is well.
	Fix string `json:"fix,omitempty"`
}

// The topics of findings.
const (
	CheckDirectory   = "directory"
	CheckPermissions = "permissions"
	CheckEngine      = "engine"
	CheckKVM         = "kvm"
	CheckInotify     = "inotify"
	CheckFirewall    = "firewall"
	CheckDisk        = "disk"
	CheckOrphans     = "orphans"
)

// Verdict is how much a finding matters.
type Verdict string

// The verdicts.
const (
	Fine Verdict = "ok"
	// Note would be a warning or a failure, if the site used what it is about.
	Note    Verdict = "note"
	Warning Verdict = "warning"
	Failure Verdict = "failure"
)

// Strangers reports objects, such as "containers", of sites that the state folder does not know.
// It takes their names by site.
func (exam Exam) Strangers(objects string, bySite map[string][]string) []Finding {
	var findings []Finding
	for _, site := range slices.Sorted(maps.Keys(bySite)) {
		if !exam.Sites[site] {
			findings = append(findings, Finding{
				CheckOrphans, Warning,
				fmt.Sprintf("%s of site %q, which this state folder does not know: %s", objects, site, strings.Join(slices.Sorted(slices.Values(bySite[site])), ", ")),
				"unless another user or state folder runs that site, " + HowToDestroy,
			})
		}
	}
	return findings
}

// HowToDestroy is the fix for a site that has lost its directory.
const HowToDestroy = "name it as the `site` of an otherwise empty refit.yaml, and run `refit destroy` beside that"

// ExamineSpace checks the file system that a folder is on, or would be made on.
func ExamineSpace(what, folder, fix string) Finding {
	const least, little, plenty, fewInodes = 100 << 20, 1 << 30, 20 << 30, 1000
	var stat unix.Statfs_t
	err := unix.Statfs(folder, &stat)
	for above := folder; errors.Is(err, fs.ErrNotExist) && above != filepath.Dir(above); {
		above = filepath.Dir(above)
		err = unix.Statfs(above, &stat)
	}
	if err != nil {
		return Finding{CheckDisk, Note, fmt.Sprintf("cannot measure %s, %s: %v", what, folder, err), "run doctor as root"}
	}
	free, size := float64(stat.Bavail)*float64(stat.Bsize), float64(stat.Blocks)*float64(stat.Bsize)
	finding := Finding{CheckDisk, Fine, fmt.Sprintf("%s of %s free for %s, %s", units.BytesSize(free), units.BytesSize(size), what, folder), fix}
	switch {
	case stat.Files > 0 && stat.Ffree < fewInodes: // some file systems count none
		finding.Verdict, finding.Text = Failure, fmt.Sprintf("%d inodes free for %s, %s", stat.Ffree, what, folder)
	case free < least:
		finding.Verdict = Failure
	case free < little || free < min(size/20, plenty):
		finding.Verdict = Warning
	default:
		finding.Fix = ""
	}
	return finding
}

// ShellWord quotes a path or a name for a command in a fix.
func ShellWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
