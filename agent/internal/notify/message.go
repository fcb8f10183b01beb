package notify

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"refit/agent/internal/event"
	"refit/agent/internal/plan"
)

// longestText, in bytes, is well within what chat services take.
const longestText = 1000

// message is what a target gets. It lacks the workload's output, which may hold a password that refit does not know.
type message struct {
	Text     string       `json:"text"`
	Event    event.Notice `json:"event"`
	Time     time.Time    `json:"time"`
	Site     string       `json:"site"`
	Host     string       `json:"host"`
	Workload string       `json:"workload"`
	Hash     string       `json:"hash"`
	Reason   string       `json:"reason"`
	Action   string       `json:"action,omitempty"`
	Commit   string       `json:"commit,omitempty"`
}

func (m message) headline() string {
	subject := m.Workload
	if m.Hash != "" {
		subject += " (" + plan.Short(m.Hash) + ")"
	}
	switch {
	case m.Event == event.NoticeRolledBack:
		return m.Workload + " was rolled back to " + plan.Short(m.Hash)
	case m.Event == event.NoticeUnready:
		return subject + " is unready"
	case m.Event == event.NoticeChanged && m.Action != "":
		return subject + " was " + strings.TrimSuffix(m.Action, "e") + "ed"
	}
	return subject + " " + string(m.Event)
}

// setText makes the one line for people.
func (m *message) setText(headline string) {
	text := fmt.Sprintf("%s on %s: %s", m.Site, m.Host, headline)
	if m.Reason != "" && m.Event != event.NoticeRolledBack {
		text += ": " + m.Reason
	}
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
	// A reason may quote a probe's answer, and Slack takes what follows < for a link or a mention.
	if m.Text = strings.ReplaceAll(text, "<", "‹"); len(m.Text) > longestText {
		m.Text = strings.ToValidUTF8(m.Text[:longestText], "") + "…"
	}
}
