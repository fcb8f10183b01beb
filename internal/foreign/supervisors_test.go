package foreign

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/docker/docker/api/types/container"
)

func TestUnitsAndProcessesThatControlAContainerAreFound(t *testing.T) {
	const (
		unit    = "etc/systemd/system/a.service"
		enabled = "etc/systemd/system/multi-user.target.wants/a.service"
		process = "proc/7/cmdline"
	)
	db := container.InspectResponse{
		ContainerJSONBase: &container.ContainerJSONBase{Name: "/db", ID: "0123456789abcdef"},
		Config:            &container.Config{Labels: map[string]string{"com.docker.compose.project": "shop", "com.docker.compose.project.working_dir": "/srv/shop"}},
	}
	for name, test := range map[string]struct {
		files map[string]string
		want  string
	}{
		"an enabled unit":      {map[string]string{unit: "ExecStart=/usr/bin/docker start -a db\r\n", enabled: ""}, "the unit a.service true"},
		"a running unit":       {map[string]string{unit: "ExecStop=-docker stop -t 60 \\\n \"db\"", "run/systemd/units/invocation:a.service": ""}, "the unit a.service true"},
		"a disabled unit":      {map[string]string{unit: "ExecStart=/bin/sh -c 'docker stop db; tar c /x'"}, "the unit a.service false"},
		"a drop-in":            {map[string]string{unit: "[Service]", unit + ".d/x.conf": "ExecStart=docker run --name=db app"}, "the unit a.service false"},
		"another container's":  {map[string]string{unit: "ExecStart=docker start -a db2\nExecStop=docker run --name web db", enabled: ""}, ""},
		"a comment or an exec": {map[string]string{unit: "#ExecStart=docker start db\nExecStart=docker exec db rm db", enabled: ""}, ""},
		"a template's instance": {map[string]string{
			"lib/systemd/system/c@.service": "ExecStart=docker container start -a %i", "etc/systemd/system/x.target.wants/c@db.service": "",
		}, "the unit c@db.service true"},
		"Compose in its folder":  {map[string]string{unit: "WorkingDirectory=/srv/shop/\nExecStart=docker compose up -d", enabled: ""}, "the unit a.service true"},
		"Compose with its file":  {map[string]string{unit: "ExecStart=/bin/docker-compose -f /srv/shop/c.yml up", enabled: ""}, "the unit a.service true"},
		"another Compose":        {map[string]string{unit: "WorkingDirectory=/srv/shop\nExecStart=docker compose -p test up", enabled: ""}, ""},
		"an attached start":      {map[string]string{process: "docker\x00start\x00-a\x00db\x00"}, "process 7 (`docker start`) true"},
		"a wait by ID":           {map[string]string{process: "/bin/docker\x00wait\x000123456789ab\x00"}, "process 7 (`docker wait`) false"},
		"a shell that quotes it": {map[string]string{process: "sh\x00-c\x00docker start -a db\x00"}, ""},
	} {
		host := fstest.MapFS{}
		for file, text := range test.files {
			host[file] = &fstest.MapFile{Data: []byte(text)}
		}
		got := ""
		for _, s := range Supervisors(host, db) {
			got += fmt.Sprint(s.Name, " ", s.Active)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAUnitsCommandIsNamedWithoutItsOptions(t *testing.T) {
	host := fstest.MapFS{
		"etc/systemd/system/kolla-db-container.service":  {Data: []byte("ExecStart=/usr/bin/podman start -a db")},
		"etc/systemd/system/kolla-web-container.service": {Data: []byte("ExecStart=-/bin/sh -c '/usr/bin/docker run -e PASSWORD=hush --name db app'")},
	}
	got := ""
	for _, s := range UnitsNaming(host, "db") {
		got += fmt.Sprintln(s.Command, s.Kolla)
	}
	if want := "podman start db true\ndocker run db false\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
