package libvirt

import "testing"

func TestTheLogTellsHowADomainLastEnded(t *testing.T) {
	const (
		start    = "2026-01-02 03:04:05.678+0000: starting up libvirt version: 9.0.0\nLC_ALL=C \\\n"
		migrated = "2026-01-02 03:04:06.000+0000: shutting down, reason=migrated\n2026-01-02T03:04:06.1Z qemu: terminating on signal 15\n"
		failed   = "2026-01-02 03:04:07.000+0000: shutting down, reason=failed\n"
	)
	for log, want := range map[string]string{
		"":                                "",
		start:                             "",
		start + migrated:                  endedMigrated,
		start + migrated + start:          "",
		start + migrated + start + failed: endedMigrated,
		start + failed:                    "",
	} {
		if got := endingIn([]byte(log)); got.reason != want || got.at.IsZero() != (want == "") {
			t.Errorf("%q gives %+v, want %q", log, got, want)
		}
	}
}
