package spec

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/sirupsen/logrus"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"refit/internal/budget"
	"refit/internal/lazy"
	"refit/internal/sops"
)

// envValue is the value of one environment variable, kept as written.
type envValue struct {
	text string
	// missing marks a name without a value; cleared, one that takes a preset's value away.
	missing, cleared bool
}

func (v *envValue) decodeFrom(d *decoder, layers []node) {
	if top := layers[len(layers)-1]; top.isNull() && top.expression == nil {
		v.cleared, v.missing = len(layers) > 1, len(layers) == 1
		return
	}
	if n := d.expand(layers[len(layers)-1]); !n.isNull() && d.isScalar(n, "an environment variable") {
		v.text = n.Value
	}
}

type envFileEntry struct {
	Path     localPath `yaml:"path,short"`
	Required *bool     `yaml:"required"`
	Format   string    `yaml:"format" enum:"raw"`
}

// environment folds env_file and environment together; later ones win.
func (k *programKeys) environment(w *draft) map[string]string {
	env := map[string]string{}
	for _, file := range k.EnvFile {
		maps.Copy(env, w.readEnvFile(file, env))
	}
	for name, written := range k.Environment {
		switch {
		case written.Value.cleared:
			delete(env, name)
		case written.Value.missing:
			w.fail(written.Pos, `%q has no value, and refit passes none on from its own environment; give it one, or ""`, name)
		default:
			w.checkVariable(written.Pos, name, written.Value.text)
			env[name] = written.Value.text
		}
	}
	return env
}

func (r *report) checkVariable(pos Pos, name, value string) {
	switch {
	case name == "" || strings.ContainsAny(name, "=\x00"):
		r.fail(pos, "an environment variable needs a name without = in it; write NAME=value")
	case strings.ContainsRune(value, 0) || !utf8.ValidString(name+value):
		r.fail(pos, "%q holds bytes that are no UTF-8 text; deliver them under files", name)
	}
}

func (w *draft) readEnvFile(file at[envFileEntry], earlier map[string]string) map[string]string {
	name := string(file.Value.Path)
	data, err := fs.ReadFile(w.loader.fsys, name)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	var env map[string]string
	switch encrypted, isSOPS := errors.AsType[*sops.File](err); {
	case isSOPS:
		env = w.readSOPSEnv(file.Value, encrypted, earlier)
	case errors.Is(err, fs.ErrNotExist):
		if file.Value.Required == nil || *file.Value.Required {
			w.fail(file.Pos, "%q does not exist; create it, or write {path: %[1]q, required: false}", name)
		} else {
			w.warnOfOptional(w.loader.fsys, FileRef{Path: name, Pos: file.Pos}, nil)
		}
	case err != nil:
		w.failWith(file.Pos, err)
	case bytes.ContainsRune(bytes.TrimSpace(data), '\r') && !bytes.ContainsRune(data, '\n'):
		w.fail(file.Pos, "%q ends its lines in CR alone, so it would be read as one line; save it with LF or CRLF", name)
	case len(data) > maxEnvBytes:
		w.fail(file.Pos, "%q is larger than %d MiB; deliver so much under files", name, maxEnvBytes>>20)
	case !w.afford(budget.ParsedByte, len(data)), !w.afford(budget.Value, bytes.Count(data, []byte("\n"))):
	case file.Value.Format == "raw":
		env = parseRawEnv(string(data))
	default:
		env = w.parseEnv(name, string(data), earlier)
	}
	for key, value := range env {
		if w.checkVariable(Pos{File: name}, key, value); sops.IsValue(value) {
			w.fail(Pos{File: name}, "%q %s, or move a value that is meant to stay encrypted to environment", key, sops.NoMetadata)
		}
	}
	return env
}

func parseRawEnv(text string) map[string]string {
	env := map[string]string{}
	for line := range strings.Lines(text) {
		line = strings.TrimLeft(strings.TrimRight(line, "\r\n"), " \t")
		if name, value, ok := strings.Cut(line, "="); ok && !strings.HasPrefix(name, "#") {
			env[name] = value
		}
	}
	return env
}

// The library logs each unset variable through logrus, with no file name; parseEnv warns instead.
var silenceLibrary = sync.OnceFunc(func() { logrus.SetOutput(io.Discard) })

var envErrorLine = lazy.MustCompile(`^failed to read : line (\d+):`)

func (r *report) parseEnv(file, text string, earlier map[string]string) map[string]string {
	silenceLibrary()
	var asked []string
	text = strings.ReplaceAll(text, "\r\n", "\n") + "\n"
	// The library takes one pass over a value for each ${ in it.
	if !r.afford(budget.HeldByte, len(text)*strings.Count(text, "$")) {
		return nil
	}
	env, filledIn := map[string]string{}, 0
	err := dotenv.ParseWithFormat(strings.NewReader(text), "", env, func(name string) (string, bool) {
		value, known := earlier[name]
		if filledIn += len(cmp.Or(value, env[name])); filledIn > maxEnvBytes {
			return "", true // or lines that double each other would fill the memory
		}
		if !known {
			asked = append(asked, name)
		}
		return value, known
	}, dotenv.DotEnv)
	if !r.afford(budget.HeldByte, min(filledIn, maxEnvBytes)) {
		return nil
	}
	if filledIn > maxEnvBytes {
		r.fail(Pos{File: file}, "its variables expand to more than %d MiB; look for ones that repeat each other", maxEnvBytes>>20)
		return nil
	}
	if err != nil {
		// The library's message quotes the line, which may hold a secret.
		pos := Pos{File: file}
		if match := envErrorLine.FindStringSubmatch(err.Error()); match != nil {
			pos.Line, _ = strconv.Atoi(match[1])
		}
		r.fail(pos, "not a valid env file; write NAME=value, close each quote, and put single quotes around a value with $ in it")
		return nil
	}
	for _, name := range asked {
		if _, set := env[name]; !set && r.afford(budget.HeldByte, len(text)) {
			r.warn(placeOf(file, text, name), "this line uses a variable that no env file sets, and refit's own environment is not read; "+
				"set it, or put single quotes around a value with $ in it")
		}
	}
	return env
}

// placeOf finds the line that uses a variable. Its name is not shown: it may be the tail of a password.
func placeOf(file, text, name string) Pos {
	for i, line := range strings.Split(text, "\n") {
		if strings.Contains(line, "$"+name) || strings.Contains(line, "${"+name) || strings.TrimSpace(line) == name {
			return Pos{File: file, Line: i + 1}
		}
	}
	return Pos{File: file}
}
