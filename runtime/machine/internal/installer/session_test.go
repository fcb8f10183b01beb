package installer

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// send plays the installer, and returns the status.
func (r *rig) send(boot, path string, message any) int {
	body, err := json.Marshal(message)
	check(r, err)
	request := httptest.NewRequest(http.MethodPost, path, strings.NewReader(string(body)))
	if message == nil {
		request.Method = http.MethodGet
	}
	request.Header.Set(bootHeader, boot)
	w := httptest.NewRecorder()
	r.session.ServeHTTP(w, request)
	return w.Code
}

func (r *rig) found() inventory { return sysfs(r.dir + "/sys").inventory() }

func TestOnlyTheBootThatGotTheOrderIsServed(t *testing.T) {
	withRig(t, func(r *rig) {
		wantServed := func(when, boot string, want bool) {
			for _, path := range []string{pathSeed, pathImage} {
				if status := r.send(boot, path, nil); (status == http.StatusOK) != want {
					r.Errorf("%s, %s gives %d", when, path, status)
				}
			}
		}
		session := r.newSession()
		wantServed("at first", "", false)
		if session.boot != "" {
			r.Error("that counts as a report")
		}
		r.send("a", pathProgress, progress{})
		wantServed("before the inventory", "a", false)
		r.send("a", pathInventory, r.found())
		wantServed("after the order", "a", true)
		wantServed("for another boot", "b", false)
		if r.send("b", pathInventory, r.found()) == http.StatusOK {
			r.Error("a second boot got an order")
		}
		result, err := session.Wait(r.Context())
		wantError(r, err, ErrFailed, "second time")
		wantServed("after the end", "a", false)
		if result.Untouched {
			r.Error("the disk counts as untouched")
		}
	})
}

func TestAnEndedSessionGivesNoOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		r.beforeWrite = func() error { r.Error("BeforeWrite was called"); return nil }
		r.newSession().Close()
		closed := r.send("a", pathInventory, r.found())

		ctx, cancel := context.WithTimeout(r.Context(), 2*stallLimit)
		defer cancel()
		_, err := r.newSession().Wait(ctx)
		wantError(r, err, context.DeadlineExceeded)
		if cancelled := r.send("a", pathInventory, r.found()); closed == http.StatusOK || cancelled == http.StatusOK {
			r.Errorf("got %d and %d", closed, cancelled)
		}
	})
}

func TestDoneWithoutAnOrderIsAFailure(t *testing.T) {
	withRig(t, func(r *rig) {
		session := r.newSession()
		r.send("a", pathDone, outcome{})
		_, err := session.Wait(r.Context())
		wantError(r, err, ErrFailed, "had no order")
	})
}

func TestReportsAreBoundedText(t *testing.T) {
	withRig(t, func(r *rig) {
		session := r.newSession()
		if status := r.send("a", pathProgress, progress{Text: strings.Repeat("x", maxMessageSize)}); status != http.StatusBadRequest {
			r.Errorf("an oversized report gives %d", status)
		}
		odd := "\x1b[2J\n\u202e" + strings.Repeat("x", maxTextLength)
		for range maxTexts + 5 {
			r.send("a", pathProgress, progress{Text: odd})
		}
		found := r.found()
		found.Disks[0].Model, found.MACs = odd, append(found.MACs, odd)
		r.send("a", pathInventory, found)
		r.send("a", pathProgress, progress{Written: mib})
		r.send("a", pathProgress, progress{Written: 2 * mib})
		time.Sleep(progressInterval)
		r.send("a", pathProgress, progress{Written: 1 << 60})
		r.send("a", pathDone, outcome{Cause: "write-failed", Text: odd})
		result, err := session.Wait(r.Context())
		wantError(r, err, ErrWriteFailed)
		if got := fmt.Sprint(r.reports[maxTexts:]); got != "[wrote 1MiB of 3MiB wrote 3MiB of 3MiB]" {
			r.Errorf("the last reports are %s", got)
		}
		for _, text := range []string{r.reports[0], err.Error(), result.Inventory.Disks[0].Model, result.Inventory.MACs[1]} {
			if !strings.HasPrefix(text, "?[2J??x") || len(text) > maxTextLength {
				r.Errorf("got %d bytes: %.20q", len(text), text)
			}
		}

		session = r.newSession()
		r.send("a", pathInventory, inventory{Disks: make([]disk, maxDevices+1)})
		_, err = session.Wait(r.Context())
		wantError(r, err, ErrFailed, "more than")
	})
}

func TestNewSessionRefusesABadOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		for text, edit := range map[string]func(*Order){
			"33554433 bytes":  func(o *Order) { o.Seed = make([]byte, MaxSeedSize+1) },
			"has 0 bytes":     func(o *Order) { o.Seed = nil },
			"unknown action":  func(o *Order) { o.Action = "" },
			"identity":        func(o *Order) { o.Install = "" },
			"cannot tell":     func(o *Order) { o.UUID = "" },
			"serial":          func(o *Order) { o.Serial = "" },
			"SHA-256":         func(o *Order) { o.Image.SHA256 = "" },
			"no such file":    func(o *Order) { o.Image.Path += "x" },
			"it was verified": func(o *Order) { o.Image.Size++ },
			"gzip":            func(o *Order) { o.Image.Gzip = true },
		} {
			order := r.order
			edit(&order)
			if _, err := NewSession(order, Hooks{}); err == nil || !strings.Contains(err.Error(), text) {
				r.Errorf("got %v, want %q", err, text)
			}
		}
	})
}
