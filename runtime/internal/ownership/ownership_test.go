package ownership

import (
	"regexp"
	"testing"
)

func TestIDsKeepTheirStoredForm(t *testing.T) {
	if got := IDPrefix("lab", ""); got != "refit-a51146d380-" {
		t.Errorf("the site's prefix is %s", got)
	}
	id := NewID("lab", "web")
	if !regexp.MustCompile(`^refit-a51146d380-4b5e57f6eb-[a-z2-7]{10}$`).MatchString(id) || id == NewID("lab", "web") {
		t.Errorf("the ID %s is malformed, or came twice", id)
	}
}

func TestForeignNamesOnlyAnotherSite(t *testing.T) {
	for tagged, want := range map[string]string{"shop": `belongs to site "shop"`, "lab": "was not made by refit", "": "was not made by refit"} {
		if got := Foreign("lab", tagged); got != want {
			t.Errorf("tagged %q: got %q, want %q", tagged, got, want)
		}
	}
}
