package spec

import (
	"errors"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"refit/internal/budget"
	"refit/internal/secret"
	"refit/internal/sops"
)

// secretScope is a Scope that has secrets.
type secretScope interface {
	Reveal(ref secret.Ref, pos Pos) (secret.Plain, error)
	// UseSecretsOf counts those of another scope as its own.
	UseSecretsOf(other Scope)
}

// parseVars takes what reading a variables file gave, which for an encrypted one is an error.
func (r *report) parseVars(name string, data []byte, err error, pos Pos) Vars {
	p, vars := &parser{report: r, file: name, lastKeyWins: true}, Vars{}
	var pairs []pair
	switch file, isSOPS := errors.AsType[*sops.File](err); {
	case isSOPS:
		pairs = p.parseSOPS(file)
	case errors.Is(err, secret.ErrVault): // it may set any name, and so spoils whatever looks for one in it
		r.warn(Pos{File: name}, "%v", err)
		vars[secret.AnyName] = &Var{Name: strconv.Quote(name), Value: &yaml.Node{Kind: yaml.ScalarNode, Tag: "!vault", Style: yaml.TaggedStyle}, Pos: Pos{File: name}}
	case err != nil:
		r.failWith(pos, err)
	default:
		pairs = p.parse(data).pairs()
	}
	for _, entry := range pairs {
		vars[entry.name()] = entry.variable()
	}
	return vars
}

// parseSOPS returns the file's entries, in which each encrypted value is a secret.
func (p *parser) parseSOPS(file *sops.File) []pair {
	switch file.Format {
	case sops.YAML, sops.JSON:
		top := p.parse(file.Data)
		sops.Mark(top.Node)
		return top.pairs()
	case sops.Dotenv:
		if len(file.Data) > maxYAMLBytes {
			p.fail(Pos{File: p.file}, "the file is larger than %d MiB; split it", maxYAMLBytes>>20)
		} else if p.afford(budget.ParsedByte, len(file.Data)) {
			return node{Node: file.DotenvMap(), file: p.file}.pairs()
		}
	default:
		p.fail(Pos{File: p.file}, "sops encrypted this as %s, so it has no variables; encrypt it with `--input-type yaml`, json or dotenv, or deliver it under files as `{secret: FILE}`", file.Format)
	}
	return nil
}

// readSOPSEnv reads a dotenv file as the env file that sops would print. The values of YAML and JSON are taken as they are.
func (w *draft) readSOPSEnv(entry envFileEntry, file *sops.File, earlier map[string]string) map[string]string {
	name, env := string(entry.Path), map[string]string{}
	var text strings.Builder
	line := 1
	for _, p := range (&parser{report: &w.report, file: name, lastKeyWins: true}).parseSOPS(file) {
		value, ok := w.sopsText(p)
		if !ok {
			return nil
		} else if file.Format != sops.Dotenv {
			env[p.name()] = value
			continue
		}
		text.WriteString(strings.Repeat("\n", p.key.Line-line) + p.name() + "=" + strings.ReplaceAll(value, "\n", `\n`))
		line = p.key.Line
	}
	if file.Format != sops.Dotenv {
		return env
	} else if entry.Format == "raw" {
		return parseRawEnv(text.String())
	}
	// Nobody sees the warnings of the render with real values, and this one means a password that is cut short.
	found := report{budget: w.budget}
	env = found.parseEnv(name, text.String(), earlier)
	for _, problem := range append(found.problems, found.warnings...) {
		problem.Discreet = true
		w.problems = append(w.problems, problem)
	}
	return env
}

func (w *draft) sopsText(p pair) (text string, ok bool) {
	scope, hasSecrets := w.scope.(secretScope)
	switch n := p.value; {
	case !n.isScalar():
		w.fail(p.key.pos(), "%q holds %s, and an environment variable takes a single value; read this file under vars_files", p.name(), n.shape())
		return "", false
	case n.isNull():
		return "", true
	case n.Tag != secret.SOPSTag || !hasSecrets:
		return n.Value, true
	}
	plain, err := scope.Reveal(secret.Ref{Tag: secret.SOPSTag, Text: p.value.Value, File: p.value.file}, p.value.pos())
	if err != nil {
		w.failWith(p.value.pos(), err)
	}
	return plain.Text, err == nil
}
