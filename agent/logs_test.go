package agent

import (
	"io"
	"strings"
	"testing"
)

func TestASecretInLogsIsMaskedWhereverAWriteCutsIt(t *testing.T) {
	const output = "password hunter2\nagain hunter2"
	for cut := range len(output) {
		var shown strings.Builder
		w := &redactingWriter{to: &shown, redact: strings.NewReplacer("hunter2", "***").Replace}
		for _, part := range []string{output[:cut], output[cut:]} {
			if n, err := io.WriteString(w, part); n != len(part) || err != nil {
				t.Fatalf("wrote %d of %d bytes: %v", n, len(part), err)
			}
		}
		if shown.String() != "password ***\n" {
			t.Errorf("cut at %d, it shows %q", cut, &shown)
		}
		if err := w.flush(len(w.pending)); err != nil || shown.String() != "password ***\nagain ***" {
			t.Errorf("cut at %d, it ends with %q, %v", cut, &shown, err)
		}
	}
}
