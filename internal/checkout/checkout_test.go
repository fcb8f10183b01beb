package checkout

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestAVersionThatDoesNotFitLeavesNothingBehind(t *testing.T) {
	home := Home(t.TempDir())
	err := home.Switch("1", func(dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), syscall.ENOSPC)
	})
	if left, _ := os.ReadDir(home.Path("checkouts")); !errors.Is(err, syscall.ENOSPC) || len(left) > 0 {
		t.Errorf("got %v, and %v is left", err, left)
	}
}
