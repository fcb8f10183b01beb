package linediff

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"refit/internal/lazy"
)

// This file finds the likely secrets that one line gives away by itself.

const (
	mask         = "********"
	maxLineRunes = 200
)

var (
	secretWord = lazy.MustCompile(`(?i)pass|pwd|secret|token|credential|psk|authorization|masterauth|(?:^|[_.-]|bind|root)pw$|(?:^|[_.-])salt$|` +
		`(?:private|api|access|auth|shared|master|encryption|signing|license|account)[ _.-]?key|[_.-]keys?(?:[_.-]data)?$`)
	// stems has a part of each secretWord.
	stems = []string{"pass", "pw", "secret", "token", "credential", "psk", "auth", "salt", "key"}
	// harmlessWord is what fits secretWord in common configs and is no secret.
	harmlessWord = lazy.MustCompile(`(?i)(?:proxy|fastcgi|uwsgi|scgi|grpc|memcached)_pass|bypass|passthrough|passive|server_tokens`)
	// assignment is a key and what parts it from its value, in INI, YAML, JSON, XML, code, flags or plain words.
	assignment = lazy.MustCompile(`(stats auth|[\w.-]+)["']?\]?(?:\s*(?:=>|[=:>,(])\s*|\s+)`)
	// onOrOff is the whole value of a switch, such as sshd's PasswordAuthentication.
	onOrOff   = lazy.MustCompile(`^(?i:yes|no|true|false|on|off)\s*$`)
	keyBegins = lazy.MustCompile(`-----BEGIN [A-Z0-9 ]*(?:PRIVATE KEY|Static key)[A-Za-z0-9 ]*-----`)

	// inAddress has what comes before a password or token in a URL or a database's address.
	inAddress = []*lazy.Regexp{
		lazy.MustCompile(`(://[^\s:/]*:)\S*@`),
		lazy.MustCompile(`(https?://)[\w.~%-]{16,}@`),
		lazy.MustCompile(`(jdbc:oracle:\w+:\w+/)\S*@`),
	}
	goDSN = lazy.MustCompile(`(\w:)[^\s/]\S*(@(?:tcp|unix)\()`)
	// beforeSecret ends where a secret begins that has no telling key. Its one group, if it matched, is that secret.
	beforeSecret = lazy.MustCompile(strings.Join([]string{
		`\b(?:mysql|mariadb)[\w-]*\b.*?[\s"']-p`,
		`\b(?:sshpass|mongo\w*|login)\b.*?[\s"']-p`,
		`\b(?:redis|valkey)-cli\b.*?[\s"']-a\b`,
		`\bldap\w+.*?[\s"']-w\b`,
		`\b(?:ipmitool|mosquitto_\w+|sqlcmd)\b.*?[\s"']-P`,
		`(?:\bcurl\b.*?[\s"']-u|--(?:proxy-)?user)[\s"',=]*[\w.@-]+:`,
		`(?i:\bidentified\s+(?:with\s+\w+\s+)?by|\bbearer)\s+`,
		`"auth"\s*:\s*`,
		`[?&](?i:sig|signature|x-amz-signature|key)=`,
		`hooks\.slack\.com/services/|discord\.com/api/webhooks/`,
		`AGE-SECRET-KEY-|\$(?:apr1|[156y]|2[aby]|argon2i?d?)\$`,
		`(?i:\bkey)["']?\s*[=:]\s*["']?([A-Za-z0-9+/]{24,})`,
	}, "|"))
)

// LooksSecret reports whether a key or file with this name is likely to hold a secret.
func LooksSecret(name string) bool {
	return name == "stats auth" || mentionsSecret(name) && secretWord.MatchString(harmlessWord.ReplaceAllString(name, ""))
}

// mentionsSecret spares most text the regular expressions.
func mentionsSecret(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(stems, func(stem string) bool { return strings.Contains(text, stem) })
}

// Conceal makes one line fit for a terminal: likely secrets masked, control characters escaped,
// and its length bounded.
func Conceal(line string) string {
	named := -1
	if offsets := namedValues(line); len(offsets) > 0 {
		named = offsets[0]
	}
	return concealFrom(line, named)
}

// concealFrom is Conceal for a line that is known to be secret from a column on, or -1.
func concealFrom(line string, column int) string {
	line = maskRest(line, column)
	for _, pattern := range inAddress {
		line = pattern.ReplaceAllString(line, "${1}"+mask+"@")
	}
	line = goDSN.ReplaceAllString(line, "${1}"+mask+"${2}")
	start := secretStart(line)
	if start >= 0 && onOrOff.MatchString(line[start:]) {
		start = -1
	}
	if found := beforeSecret.FindStringSubmatchIndex(line); found != nil && found[2] >= 0 {
		start = earlier(start, found[2])
	} else if found != nil {
		start = earlier(start, found[1])
	}
	line = maskRest(line, start)
	if runes := []rune(line); len(runes) > maxLineRunes {
		line = string(runes[:maxLineRunes]) + "..."
	}
	return Printable(line)
}

func maskRest(line string, start int) string {
	if start < 0 || strings.TrimSpace(line[start:]) == "" {
		return line
	}
	return line[:start] + mask
}

// earlier returns the first of two places, where -1 is none.
func earlier(a, b int) int {
	if a < 0 || b < 0 {
		return max(a, b)
	}
	return min(a, b)
}

// secretStart returns where the value of a telling key begins, or -1. That is the line's end if the value is on the lines below.
func secretStart(line string) int {
	if !mentionsSecret(line) {
		return -1
	}
	start := -1
	if found := keyBegins.FindStringIndex(line); found != nil {
		line, start = line[:found[0]], found[1]
	}
	for _, found := range assignment.FindAllStringSubmatchIndex(line, -1) {
		if LooksSecret(line[found[2]:found[3]]) {
			return found[1]
		}
	}
	return start
}

// Printable escapes what a terminal would act on.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
