package operations

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

// follow runs the command in the fix of the finding that has this text, and sees the finding go.
func follow(t *testing.T, s *rig.Site, finding string, sh func(string) string) {
	t.Helper()
	said := s.Run("doctor").Stdout
	fix := regexp.MustCompile(regexp.QuoteMeta(finding) + ".*\n +fix: [^`\n]*`([^`]+)`").FindStringSubmatch(said)
	if fix == nil {
		t.Fatalf("want %q with a command to fix it in:\n%s", finding, said)
	}
	if args, own := strings.CutPrefix(fix[1], "refit "); own {
		s.OK(strings.Fields(args)...)
	} else {
		sh(fix[1])
	}
	if said = s.Run("doctor").Stdout; strings.Contains(said, finding) {
		t.Fatalf("after `%s`, doctor still says:\n%s", fix[1], said)
	}
}

func TestDoctorsFixesMendPermissionsAndOrphanedProcesses(t *testing.T) {
	s := newSite(t)
	sh := func(script string) string { return lab.Run(t, "sh", "-ec", script) }
	s.Write("run", "touch $REFIT_DATA/kept; "+serves)
	s.OK("deploy")
	s.Exits(0, []string{"doctor"}, "is valid", "ok       permissions", "ok       inotify")

	s.Write("it's $(odd)", "")
	must(t, os.Chmod(s.Path("it's $(odd)"), 0o666))
	follow(t, s.Site, "other users can write", sh)
	must(t, os.Chmod(s.State+"/"+s.Name, 0o755))
	follow(t, s.Site, "the site's state", sh)
	must(t, os.Chmod(s.State, 0o777))
	follow(t, s.Site, "other users can write "+s.State, sh)

	shared := t.TempDir()
	must(t, errors.Join(os.Chmod(shared, 0o777), os.Symlink(s.Dir, shared+"/current")))
	s.Exits(0, []string{"doctor", "--config", shared + "/current"}, "other users can write "+shared)

	s.Spec("oops: 1\n")
	if said := s.Exits(1, []string{"doctor"}, "failure  directory").Stdout; strings.Contains(said, "the process app") {
		t.Errorf("an invalid directory makes no orphans:\n%s", said)
	}
	s.Spec("")
	follow(t, s.Site, "the process app is no longer in the directory", nil)
	follow(t, s.Site, "data is left of the process app", sh)
}

func TestDoctorFailsOnlyForAnEngineThatTheSiteUses(t *testing.T) {
	s := newSite(t)
	before := s.Env
	t.Cleanup(func() { s.Env = before })
	s.Env = append(s.Env, "DOCKER_HOST=unix:///nonexistent/docker.sock")
	s.Exits(0, []string{"doctor"}, "note     engine       Docker is not running")
	s.Spec("containers: {web: {image: nginx}}\n")
	matches(t, s.Exits(1, []string{"doctor", "-o", "json"}).Stdout,
		`"check": "engine",\s+"verdict": "failure",\s+"text": "Docker is not running.*",\s+"fix": "start it, or set DOCKER_HOST"`)
}

func TestDoctorSeesAFullDiskAndSpentInotifyLimits(t *testing.T) {
	lab.Docker(t)
	s := newSite(t)
	// The limit and the mount belong to namespaces that end with the command.
	said, _ := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-ec", `echo 0 >/proc/sys/user/max_inotify_instances
		mount -t tmpfs -o size=1m tmpfs "$1"; REFIT_RUN=$1/run "$0" doctor --config "$2" --state "$1/state"`, rig.Binary, t.TempDir(), s.Dir).CombinedOutput()
	matches(t, string(said), "warning +inotify .* of 0 instances .*\n.*sysctl -w user.max_inotify_instances=1024")
	matches(t, string(said), "failure +disk +1MiB of 1MiB free for the state folder")
}

func TestDoctorFindsWhatDockerKeepsOfRemovedWorkloadsAndLostSites(t *testing.T) {
	lab.Docker(t)
	s := newSite(t)
	s.Spec("containers: {db: {image: 'busybox:lab', init: true, command: [sleep, infinity], volumes: ['data:/data'], ready: {stable: 0s}}}\n")
	s.OK("deploy")
	stranger := `containers of site "` + s.Name + `", which this state folder does not know: ` + s.Name + "-db"
	matches(t, rig.New(t).Run("doctor").Stdout, stranger)
	if said := s.Run("doctor").Stdout; strings.Contains(said, stranger) || strings.Contains(said, "uses the volume") {
		t.Errorf("nothing of the site is an orphan yet:\n%s", said)
	}
	s.Spec("")
	follow(t, s.Site, "the container db is no longer in the directory", nil)
	follow(t, s.Site, "no container uses the volume "+s.Name+"_data", func(script string) string { return lab.Run(t, "sh", "-ec", script) })
}

func TestBridgesAreRestoredAtBoot(t *testing.T) {
	lab.Docker(t)
	t.Parallel()
	host := lab.NewBareHost(t)
	s := rig.NewOn(t, host)
	s.Spec("bridges: {br0: {addresses: [10.9.0.1/24]}}\n")
	s.OK("deploy")
	s.Edit("refit.yaml", "10.9.0.1", "10.9.0.2") // which is for the agent to apply
	host.PowerCut()
	host.Boot()
	s.Exits(0, []string{"restore-bridges"}, "msg=create workload=br0")
	matches(t, host.Sh("ip -brief address show br0"), `10\.9\.0\.1/24`)

	host.PowerCut()
	host.Boot()
	s.Remove("refit.yaml")
	s.Exits(0, []string{"restore-bridges"}, "passing over site "+s.Name)
	if links := host.Sh("ip -brief link"); strings.Contains(links, "br0") {
		t.Errorf("a site without a directory got its bridge:\n%s", links)
	}
}
