package core

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

const (
	examples = "../../examples"
	override = "config/nova/nova-compute.conf"
	useQEMU  = "[libvirt]\nvirt_type = qemu\n"
	noKVM    = "ERROR nova-compute: virt_type is kvm, but this host has no KVM"
)

func (s *site) copyExample(name string) { s.t.Helper(); s.copyFrom(filepath.Join(examples, name)) }

// copyFrom changes nothing but the site's name.
func (s *site) copyFrom(dir string) {
	s.t.Helper()
	s.Remove("")
	must(s.t, os.CopyFS(s.Dir, os.DirFS(dir)))
	spec, err := os.ReadFile(s.Path("refit.yaml"))
	must(s.t, err)
	s.Write("refit.yaml", regexp.MustCompile(`(?m)^site: .*`).ReplaceAllString(string(spec), "site: "+s.Name))
}

func TestAnOverrideRepairsNovaComputeDeepInBackOff(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"deploy", "reconfigure", "agent"} {
		t.Run(command, func(t *testing.T) {
			s := newDockerSite(t)
			s.copyExample("nova-compute")
			s.Prints(1, "deploy", "crash-looping", "exit code 1", noKVM)
			broken, scheduler := s.inspect("nova-compute").ID, s.life("nova-scheduler")
			if command == "agent" {
				s.agent()
			}
			s.awaitBackOff("nova-compute", 8)
			expect(t, "state", s.Status()["nova-compute"].State, "crash-looping")
			s.awaitBackOff("nova-compute", 9) // 25 seconds to go
			nextStart := s.watchEngine("start")

			s.Write(override, useQEMU)
			if command != "agent" {
				s.expectActions(command, "nova-compute replace")
			}

			if nextStart().Actor.ID == broken {
				t.Error("the fix waited for the back-off to end")
			}
			fixed := s.AwaitSync("nova-compute")
			expect(t, "output", s.docker("logs", s.container("nova-compute")), "INFO nova-compute: started with virt_type qemu")
			expect(t, "hash label", s.inspect("nova-compute").Config.Labels["refit.hash"], fixed.Desired)
			expect(t, "the scheduler", s.life("nova-scheduler"), scheduler)
			expect(t, "containers", s.containers(), "nova-compute nova-scheduler")
		})
	}
}

func TestAnOverrideRepairsTheProcessesExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("processes")
	s.Prints(1, "deploy", "crash-looping", noKVM)

	s.Write(override, useQEMU)
	s.Prints(3, "plan --exit-code", "nova.conf changed, from "+override, "- virt_type = kvm", "+ virt_type = qemu", "1 to replace, 1 unchanged")
	s.expectActions("deploy", "nova-compute replace")

	expect(t, "its output", s.OK("logs", "nova-compute").Stdout, "INFO nova-compute: started with virt_type qemu\n")
	expect(t, "the scheduler's output", s.OK("logs", "nova-scheduler").Stdout, "INFO nova-scheduler: started\n")
}

func TestTheDemoTellsItsStoryToTheEnd_Long(t *testing.T) {
	t.Parallel()
	output := lab.Run(t, "env", "REFIT="+rig.Binary, "GORACE=atexit_sleep_ms=0", examples+"/demo.sh", "processes")
	for _, text := range []string{noKVM, "+ virt_type = qemu", "started with virt_type qemu", "rolling back to the last good revision"} {
		if !strings.Contains(output, text) {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}

// copyNginx returns a function that fetches a page, or says why it cannot.
func (s *site) copyNginx() func(path string) string {
	s.copyFrom("testdata/nginx")
	port := s.freePort()
	s.Edit("refit.yaml", "http_port: 8080", "http_port: "+port)
	client := &http.Client{Timeout: lab.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	return func(path string) string {
		response, err := client.Get("http://127.0.0.1:" + port + path)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body) // a page that was cut short matches nothing
		return strings.TrimSpace(string(body))
	}
}

const ownNginxConf = `events {} http { server { listen 80; return 200 "my own"; } }`

func TestAnOverrideRepairsACrashLoopingNginx(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"deploy", "reconfigure", "agent"} {
		t.Run(command, func(t *testing.T) {
			s := newDockerSite(t)
			get := s.copyNginx()
			// This passes `nginx -t`, and then clashes with the image's command line.
			s.Edit("templates/nginx.conf.j2", "events {}", "daemon off; events {}")
			s.Prints(1, "deploy", "crash-looping", `"daemon" directive is duplicate`)
			s.awaitBackOff("web", 4)

			if command == "agent" {
				s.agent()
				s.Write("config/nginx.conf", ownNginxConf)
				s.AwaitSync("web")
			} else {
				s.Write("config/nginx.conf", ownNginxConf)
				s.expectActions(command, "web replace")
			}
			expect(t, "the page", get("/"), "my own")
		})
	}
}

func TestNginxFollowsGoodEditsAndOutlastsBadOnes_Long(t *testing.T) {
	s := newDockerSite(t)
	get := s.copyNginx()
	awaitPage := func(path, want string) {
		t.Helper()
		lab.Eventually(t, path+" to read "+want, func() bool { return get(path) == want })
		s.AwaitSync("web")
	}
	agent := s.agent()
	awaitPage("/greeting", "Hello from refit")

	s.Edit("refit.yaml", "Hello from refit", "Hello again")
	awaitPage("/greeting", "Hello again")
	s.Write("site/news/today.html", "a new page")
	awaitPage("/news/today.html", "a new page")

	before := s.life("web")
	s.Write("config/nginx.conf", "evnts {}")
	agent.Await("unknown directive")
	expect(t, "nginx after a config that it rejects", s.life("web"), before)

	s.Write("config/nginx.conf", "daemon off; "+ownNginxConf)
	agent.Await("rolling back")
	lab.Eventually(t, "the last good config to serve again", func() bool { return get("/greeting") == "Hello again" })
}
