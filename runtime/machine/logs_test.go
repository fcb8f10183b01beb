package machine

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"refit/runtime"
)

func (f *fixture) logs(opts runtime.LogOptions) string {
	f.Helper()
	var out strings.Builder
	f.must(f.Logs(f.Context(), runtime.Instance{Tag: runtime.Tag{Name: "db"}}, opts, &out))
	return out.String()
}

func TestLogs(t *testing.T) {
	cases(t, map[string]func(*fixture){
		"tell of a failed install, without its token": func(f *fixture) {
			f.a.deadDisk, f.a.console = true, "\x1b[1;32mLinux\x1b[0m\a refit.url=http://10.0.0.2:8067/QWERTYUIOPASDFGHJKLZXCVBNM quiet\r\n"
			f.a.console += "QWERTYUIOPASDFGHJKLZXCVBNM : 499 bytes [script]\n"
			f.says(f.tryInstall(revision("db", "v1", "", "a")), "the write failed")
			f.says(f.logs(runtime.LogOptions{}), "refit: a: writing to BOOT1\n", "Linux refit.url=http://10.0.0.2:8067/*** quiet\n*** : 499")
			last := f.logs(runtime.LogOptions{Tail: 1, Timestamps: true})
			f.expect(strings.HasPrefix(last, "2000-01-01T") && strings.HasSuffix(last, "Z refit: a: the write failed\n"), "the last line is %q", last)
			f.expect(f.logs(runtime.LogOptions{Since: time.Now().Add(time.Second)}) == "", "Since leaves nothing out")
		},
		"are bounded, and followed with the console until the removal": func(f *fixture) {
			inst := f.installed()
			f.a.console = "login:\n"
			var out strings.Builder
			ended := make(chan error)
			go func() { ended <- f.Logs(f.Context(), inst, runtime.LogOptions{Follow: true, ThisStart: true}, &out) }()
			for range 6 {
				time.Sleep(time.Second)
				f.log("db").add("next")
				file, err := os.OpenFile(string(f.log("db")), os.O_WRONLY|os.O_APPEND, 0)
				f.must(err)
				_, err = file.WriteString(time.Now().Format(time.RFC3339) + strings.Repeat(" ", logLimit/2) + " long\n")
				f.must(errors.Join(err, file.Close()))
			}
			f.discard("db")
			f.must(<-ended)
			f.says(out.String(), "login:\n", "shutting it down")
			f.expect(strings.Count(out.String(), " long\n") == 6 && !strings.Contains(out.String(), "writing to"), "lines were lost or repeated")
			f.expect(len(f.logs(runtime.LogOptions{})) < 2*logLimit, "the log grows without end")
		},
	})
}
