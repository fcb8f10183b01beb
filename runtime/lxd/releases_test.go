package lxd_test

import (
	"os"
	"strings"
	"testing"

	"refit/runtime"
	"refit/runtime/lxd/internal/api"
)

func TestAStagedInstanceIsListedWhereAddressesNameTheProject(t *testing.T) {
	m := newMock(t)
	staged, err := m.driver.Stage(t.Context(), m.revision())
	if m.must(err); m.current().ID != staged.ID {
		t.Errorf("it is listed as %+v", m.current())
	}
}

func TestOperationsAreSeenAsLXD6ListsThem(t *testing.T) {
	const all = `{"description": "Updating the state of multiple instances", "metadata": {"entity_url": "/1.0/projects/default"}, `
	const ofWeb = `"metadata": {"entity_url": "/1.0/instances/lab-web?project=default"}}`
	m := newMock(t)
	m.start()
	m.containers["spare"] = &api.Container{Name: "spare", Settings: m.containers[m.name].Settings}
	m.containers["other"] = &api.Container{Name: "other"}
	m.containers[m.name].Status = api.Stopped
	for operation, want := range map[string]string{
		`{"description": "Copying instance", "status_code": 103, "metadata": {"entity_url": "/1.0/instances/spare"}}`: "a copy",
		`{"description": "Copying instance", "status_code": 103, "metadata": {"entity_url": "/1.0/instances/other"}}`: "",
		`{"description": "Renaming instance", "status_code": 103,
			"metadata": {"entity_url": "/1.0/instances/new", "original_entity_url": "/1.0/instances/lab-web"}}`: "a move",
		all + `"status_code": 103, "children": [{"description": "Restarting instance", "status_code": 103, ` + ofWeb + `]}`:                                     "a restart",
		all + `"status_code": 200, "children": [{"description": "Stopping instance", "status_code": 200, "created_at": "2999-01-01T00:00:00Z", ` + ofWeb + `]}`: "",
	} {
		m.others = operation
		if got := m.current().Operation; got != want {
			t.Errorf("got %q, want %q, for %s", got, want, operation)
		}
	}
}

func TestIncusIsNamedWithItsOwnCommands(t *testing.T) {
	m := newMock(t)
	t.Setenv("INCUS_SOCKET", os.Getenv("LXD_SOCKET"))
	t.Setenv("LXD_SOCKET", "")
	t.Setenv("LXD_DIR", "")
	expect := func(got string, wanted ...string) {
		t.Helper()
		for _, want := range wanted {
			if !strings.Contains(got, want) || strings.Contains(got, "LXD") || strings.Contains(got, "lxc") {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
	refusal := func() string {
		t.Helper()
		_, err := m.driver.Stage(t.Context(), m.revision())
		if err == nil {
			t.Fatal("it was staged")
		}
		return err.Error()
	}
	m.fail("create", 1, asEnvelope(500, "No space left"))
	expect(refusal(), "Incus: No space left")
	m.definition.Profiles = &[]string{}
	expect(refusal(), "`incus admin init`")
	m.definition.Profiles = &[]string{"gone"}
	expect(refusal(), `Incus has no profile "gone"`, "`incus profile list`")
	m.definition.Profiles, m.definition.Image = nil, "gone"
	expect(refusal(), "`incus image copy ")

	m.definition.Image = "image"
	inst := m.start()
	m.containers[m.name].Status = api.Frozen
	expect(m.current().PauseReason, "`incus start lab-web`")
	m.definition.Image = "another"
	expect(refusal(), "incus delete --force lab-web")
	m.definition.StoragePool = "another"
	expect(refusal(), "incus stop lab-web; incus move lab-web --storage another")

	m.must(m.driver.Remove(t.Context(), inst))
	findings, err := m.driver.(runtime.Examiner).Examine(t.Context(), runtime.Exam{Declared: map[string]bool{}})
	m.must(err)
	expect(findings[0].Text, "Incus 6.0.4")
	expect(findings[len(findings)-1].Fix, "`incus delete lab-web`")
}
