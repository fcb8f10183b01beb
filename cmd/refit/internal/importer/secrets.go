package importer

import (
	"strings"

	"refit/internal/lazy"
)

const (
	secretWords = `pass|pwd|secret|token|credential|psk|authorization|masterauth|salt|(?:private|api|access|auth)[_.-]?key`
	// Health checks often give these clients a password, after -p and -a.
	mysqlClient = `\b(?:mysql|mariadb)[a-z-]*`
	redisClient = `\b(?:redis|valkey)-cli`
)

var (
	secretWord = lazy.MustCompile(`(?i)` + secretWords + `|[_.-]keys?$|[_.-]pw$|basicauth\.users$`)
	// harmlessWord is what fits secretWord in common configs and is no secret.
	harmlessWord  = lazy.MustCompile(`(?i)(?:proxy|fastcgi|uwsgi|scgi|grpc|memcached)_pass|bypass|passthrough|passive|server_tokens|^PWD$|.*[_.-](?:file|path|dir)$`)
	harmlessValue = lazy.MustCompile(`(?i)^(?:|yes|no|true|false|on|off|0|1|/run/secrets/.*)$`)
	shellVariable = lazy.MustCompile(`^["']?\$(?:[({]|[A-Z_]+["']?$)`)

	// Each of these has a name in its first group, and a value in its second.
	urlPassword = lazy.MustCompile(`(://)[^\s:/@]*:([^\s/]+)@`)
	assignment  = lazy.MustCompile(`(?i)([\w.-]*(?:` + secretWords + `)[\w.-]*)["']?[ \t]*[=:][ \t]*("[^"\n]*"|'[^'\n]*'|[^\s"']+)`)
	flagValue   = lazy.MustCompile(`(?im)(?:^|\s)(-[\w-]*(?:` + secretWords + `)[\w-]*|requirepass|masterauth)[ \t]+("[^"\n]*"|'[^'\n]*'|[^\s"'-][^\s"']*)`)
	shortFlag   = lazy.MustCompile(`(` + mysqlClient + `\s(?:.*?\s)?-p|` + redisClient + `\s(?:.*?\s)?-a\s+)("[^"\n]*"|'[^'\n]*'|[^\s"']+)`)
	privateKey  = lazy.MustCompile(`(?s)(-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----)(.+?)-----END`)
)

func secretName(name string) bool {
	return secretWord.MatchString(harmlessWord.ReplaceAllString(name, ""))
}

func harmless(value string) bool { return harmlessValue.MatchString(value) }

// replaceSecrets passes each part of text that looks like a secret through replace.
func replaceSecrets(text string, replace func(string) string) string {
	for _, pattern := range []*lazy.Regexp{privateKey, urlPassword, assignment, flagValue, shortFlag} {
		var out strings.Builder
		done := 0
		for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
			name, value := text[at[2]:at[3]], text[at[4]:at[5]]
			named := pattern != assignment && pattern != flagValue || secretName(name)
			if named && !harmless(value) && !shellVariable.MatchString(value) {
				out.WriteString(text[done:at[4]] + replace(value))
				done = at[5]
			}
		}
		text = out.String() + text[done:]
	}
	return text
}

func holdsSecret(text string) bool {
	return replaceSecrets(text, func(string) string { return "" }) != text
}

// conceal moves the likely secrets in a marked string into secret variables, which are named
// after hint. The label is the key or flag whose value the string is.
func (v *variables) conceal(text, label, hint string) string {
	if secretName(label) && !harmless(v.resolve(text)) {
		return v.hide(text, hint)
	}
	return replaceSecrets(text, func(secret string) string { return v.hide(secret, hint) })
}

// hide makes all of a marked string secret.
func (v *variables) hide(text, hint string) string {
	secret := func(value string) string {
		return v.mark(v.refer(strings.ToLower(hint), variable{value: value, secret: true}))
	}
	return v.rewrite(text, func(literal string) string {
		if strings.Trim(literal, `"' `) == "" {
			return literal
		}
		return secret(literal)
	}, func(e *expression) string {
		read := v.byName[e.reads[0]]
		switch {
		case e.code == e.reads[0]:
		case read.unset || read.value != e.value:
			return secret(e.value)
		}
		// A default is left behind, as it would spell a secret out in the spec.
		read.secret = true
		return v.mark(expression{code: e.reads[0], value: e.value, reads: e.reads[:1]})
	})
}
