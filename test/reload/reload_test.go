package reload

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestASettingAndAWatchedFileAreReloadedWithConnectionsKept(t *testing.T) {
	s := newSite(t, "reload: SIGHUP")
	start, finish := s.start(), s.beginRequest()
	s.set("two")
	s.plans("reload")
	s.Exits(0, []string{"deploy"}, "1 reloaded (web)")
	s.serves("two two old")

	s.Agent()
	s.renew("new")
	s.serves("two two new")
	s.AwaitSync("web")
	s.expect("the answer on the open connection", finish(), "one one old")
	s.expect("the start", s.start(), start)
	s.expect("the history", s.history(), "[{create ready} {reload ready} {reload ready}]")
}

func TestAnythingButBytesStillReplaces_Long(t *testing.T) {
	s := newSite(t, "ready: {port: 80}")
	start := s.start()
	s.Edit("refit.yaml", "extends: nginx,", "extends: nginx, reload: SIGHUP,")
	s.OK("deploy")
	s.expect("the start after adding reload", s.start(), start)

	for _, edit := range []func(){
		func() { s.set("two") }, // it was made without reload
		func() { s.Edit("refit.yaml", "extends: nginx,", "extends: nginx, environment: {A: b},") },
		func() { s.Write("parts/more.conf", "") },
	} {
		before := s.id()
		edit()
		s.plans("replace")
		if s.OK("deploy"); s.id() == before {
			t.Fatal("it was not replaced")
		}
	}
	s.set("three")
	s.plans("reload")
}

func TestABadConfigIsRolledBackByAReload_Long(t *testing.T) {
	s := newSite(t, `reload: {signal: SIGHUP, log: "worker process \\d+ exited"}, ready: {timeout: 5s}`)
	start := s.start()
	s.set("sick")
	s.Exits(1, []string{"deploy"}, "500", "rolled back")
	s.serves("one one old")

	// nginx goes on with its old config, so only the missing line shows the failure.
	s.set(`'a" b'`)
	s.Exits(1, []string{"deploy"}, "[emerg]", "rolled back")
	s.expect("the start", s.start(), start)
	s.expect("the page after a crash", s.crash(), "one one old")

	s.set("two")
	s.OK("deploy")
	s.serves("two two old")
}

func TestAFailedCheckLeavesTheFilesAlone_Long(t *testing.T) {
	s := newSite(t, "reload: SIGHUP, check: [nginx, -t]")
	start := s.start()
	s.set(`'a" b'`)
	s.Exits(1, []string{"deploy"}, "[emerg]")
	s.sh("docker exec " + s.Name + "-web nginx -t")
	s.set("two")
	s.OK("deploy")
	s.serves("two two old")
	s.expect("the start", s.start(), start)
}

func TestASignalThatEndsTheProgramEndsOnTheLastGoodRevision_Long(t *testing.T) {
	s := newSite(t, "reload: SIGTERM")
	s.set("two")
	s.Exits(1, []string{"deploy"}, "rolled back")
	s.serves("one one old")
	if w := s.Status()["web"]; w.State != "ready" || w.Running != w.LastGood || w.Running == w.Desired {
		t.Errorf("the status is %+v", w)
	}
}

func TestACommandReloadsAndItsFailureRollsBack_Long(t *testing.T) {
	onEachEngine(t, `reload: {exec: [nginx, -s, reload], log: "worker process \\d+ exited"}`, func(s *site) {
		start := s.start()
		s.set("two")
		s.OK("deploy")
		s.expect("the page", s.page(), "two two old")

		s.set(`'a" b'`)
		s.Exits(1, []string{"deploy"}, "[emerg]", "rolled back")
		s.serves("two two old")
		s.expect("the start", s.start(), start)
	})
}

func TestAWatchedFileThatIsMountedByItselfReplacesTheContainer_Long(t *testing.T) {
	onEachEngine(t, "reload: SIGHUP", func(s *site) {
		s.Edit("refit.yaml", ":/certs:ro", "/cert.conf:/certs/cert.conf:ro")
		s.OK("deploy")
		s.renew("new")
		s.Exits(0, []string{"deploy"}, "was replaced on the host")
		s.serves("one one new")
		s.expectInSync()
	})
}

func TestANewSecretIsReloadedAndNeverShown_Long(t *testing.T) {
	s := newSite(t, "reload: SIGHUP")
	start, key := s.start(), filepath.Join(t.TempDir(), "key")
	_, public, _ := strings.Cut(s.OK("secret", "keygen", "--out", key).Stderr, "Public key: ")
	s.Write("refit.d/recipients.yaml", "recipients: "+public)
	s.Env = append(s.Env, "REFIT_IDENTITY="+key)
	s.Edit("nginx.conf", `{{ 500 if word == "sick" else 200 }}`, "200")
	var said string
	for _, secret := range []string{"first-sesame", "second-sesame"} {
		encrypt := exec.Command(rig.Binary, "secret", "encrypt", "-c", s.Dir)
		encrypt.Stdin = strings.NewReader(secret)
		sealed, err := encrypt.Output()
		s.must(err)
		s.Write("words.yml", "word: "+string(sealed))
		said += s.OK("plan").Output() + s.OK("deploy").Output()
		s.serves(secret + " one old")
		s.expectInSync()
	}
	s.expect("the start", s.start(), start)
	said += s.OK("history", "web").Output() + s.inspect("{{json .}}") + s.sh("cat /var/lib/docker/containers/"+s.id()+"/refit-tag.json")
	if strings.Contains(said, "sesame") {
		t.Errorf("a secret shows in:\n%s", said)
	}
}

func TestAnAdoptedContainerIsReloadedAndDoctorFindsNoFault_Long(t *testing.T) {
	s := newSite(t, "reload: SIGHUP")
	s.OK("destroy", "--yes")
	s.sh("docker run --detach --stop-signal=SIGKILL --name " + s.Name + "-web nginx:lab")
	s.OK("deploy", "--adopt")
	start := s.start()
	s.set("two")
	s.OK("deploy")
	s.serves("two two old")
	s.expect("the start", s.start(), start)
	if said := s.Run("doctor").Output(); !strings.Contains(said, "0 failures") || strings.Contains(said, s.Name+"-web") || !strings.Contains(said, "ok       permissions") {
		t.Errorf("doctor says:\n%s", said)
	}

	s.sh("docker update --restart=no " + s.Name + "-web")
	s.set("three")
	s.plans("replace")
}

func TestARefitThatIsNotRootReplacesInstead_Long(t *testing.T) {
	lab.Docker(t)
	t.Parallel()
	s := siteOn(t, lab.NewHost(t), "docker", "reload: SIGHUP")
	s.OK("destroy", "--yes")
	s.sh(fmt.Sprintf(`chown nobody /run/docker.sock; install -d -o nobody /var/user; cp -r %s /var/user/site; chmod a+rx %s; cp %s /var/user/refit`,
		s.Dir, filepath.Dir(s.certs), rig.Binary))
	deploy := "cd /var/user; env -i HOME=/var/user REFIT_RUN=/var/user/run setpriv --reuid=nobody ./refit deploy -c site --state state 2>&1"
	s.sh(deploy)
	if said := s.sh("echo 'word: two' >/var/user/site/words.yml; " + deploy); !strings.Contains(said, "run as root") {
		t.Errorf("it does not say why:\n%s", said)
	}
	s.serves("two one old")
}

func TestABadWatchedFileLeavesTheProgramServing_Long(t *testing.T) {
	s := newSite(t, "reload: {exec: [nginx, -s, reload]}")
	start := s.start()
	s.renew("half written")
	s.Exits(1, []string{"deploy"}, "[emerg]")
	s.expect("the page", s.page(), "one one old")
	s.renew("new")
	s.OK("deploy")
	s.serves("one one new")
	s.expect("the start", s.start(), start)
}
