// Package headroom puts off the first garbage collection. A program imports it for that effect.
//
// Left alone, Go collects once while refit's packages initialise and twice more in a short
// command, which makes up a fifth of that command's processor time. Later collections are paced as usual.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstPercent moves the first collection from a heap of 4 MB to one of 12 MB.
const firstPercent = 300

// Having few imports, this runs before the costliest initialisers.
func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstPercent)
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
