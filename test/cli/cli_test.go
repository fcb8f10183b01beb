// Package cli pins what the commands print and how they exit. Its scripts need no engine.
package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"refit/internal/lab"
	"refit/test/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, lab.Env()...)
			env.Vars = append(env.Vars,
				"PATH="+filepath.Dir(rig.Binary)+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0",
				"REFIT_STATE="+env.WorkDir+"/.state", "REFIT_RUN="+env.WorkDir+"/.run")
			env.Defer(func() { // after a failure, too
				destroy := exec.Command(rig.Binary, "destroy", "--yes", "--config", env.WorkDir+"/site")
				destroy.Env = env.Vars
				_ = destroy.Run() // a script may have no site
			})
			return nil
		},
		Condition: func(name string) (bool, error) {
			if name != "root" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return os.Geteuid() == 0, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS ARGUMENT... runs refit.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("sh", append([]string{"-c", `refit "$@"; [ $? = "$0" ]`}, args...)...))
			},
		},
	})
}
