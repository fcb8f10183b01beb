// Package supervise is what runs when the process driver executes this binary again: the supervisor of an
// instance, or the runner of one command.
//
// It takes over in its init function, so main never runs. Go initialises a package soon after its imports, and
// this one has few. So a supervisor skips the initialisers of refit's large libraries, which would double its memory.
// To keep it so, import nothing that needs net, regexp or runtime/debug, such as refit's spec and runtime.
package supervise
