//go:build linux

package system

import "context"

// searchedEntries are read for a quote.
const searchedEntries = 500

// quote writes the end of the journal for a failure.
func (r journalReader) quote(ctx context.Context) error {
	lines := r.opts.Tail
	r.opts.Tail = searchedEntries
	var entries []journalEntry
	if err := r.read(ctx, func(e journalEntry) error { entries = append(entries, e); return nil }); err != nil {
		return err
	}
	for _, e := range lastWords(entries, lines) {
		if err := r.write(e); err != nil {
			return err
		}
	}
	return nil
}

// lastWords returns at most so many of the last entries. systemd can say more than that between two starts, as it does of
// each login that sshd has left running. Only the first and last of those are kept, so that the service's own still fit.
func lastWords(entries []journalEntry, most int) []journalEntry {
	const keptAtEachEnd = 3
	end := len(entries)
	for end > 0 && string(entries[end-1].PID) == "1" {
		end--
	}
	if end > 0 && len(entries)-end > 2*keptAtEachEnd {
		entries = append(entries[:end+keptAtEachEnd:end+keptAtEachEnd], entries[len(entries)-keptAtEachEnd:]...)
	}
	return entries[max(0, len(entries)-most):]
}
