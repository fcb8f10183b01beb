// Package pyyaml reads and writes YAML 1.1 as PyYAML does, and so as Ansible
// and Kolla do. Failures are raised as in package py.
package pyyaml

import (
	"math"
	"strconv"
	"strings"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

const (
	nullTag  = "!!null"
	boolTag  = "!!bool"
	intTag   = "!!int"
	floatTag = "!!float"
	strTag   = "!!str"
	timeTag  = "!!timestamp"
	mergeTag = "!!merge"
	valueTag = "!!value"
	seqTag   = "!!seq"
	mapTag   = "!!map"
)

var (
	booleans = map[string]bool{
		"yes": true, "Yes": true, "YES": true, "true": true, "True": true, "TRUE": true, "on": true, "On": true, "ON": true,
		"no": false, "No": false, "NO": false, "false": false, "False": false, "FALSE": false, "off": false, "Off": false, "OFF": false,
	}
	intPattern   = lazy.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|0x[\da-fA-F_]+|[1-9][\d_]*(:[0-5]?\d)*)$`)
	floatPattern = lazy.MustCompile(`^(([-+]?\d[\d_]*\.|\.\d)[\d_]*([eE][-+]\d+)?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	timePattern  = lazy.MustCompile(`^\d{4}-(\d\d-\d\d|\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?)$`)
)

// implicitTag returns the type of text when it is written without quotes.
func implicitTag(text string) string {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nullTag
	case "<<":
		return mergeTag
	case "=":
		return valueTag
	}
	_, isBool := booleans[text]
	switch {
	case isBool:
		return boolTag
	case !strings.Contains("+-.0123456789", text[:1]):
	case intPattern.MatchString(text):
		return intTag
	case floatPattern.MatchString(text):
		return floatTag
	case timePattern.MatchString(text):
		return timeTag
	}
	return strTag
}

func parseInt(m *py.Meter, text string) int64 {
	if !intPattern.MatchString(text) {
		panic(py.Errorf("this is not an integer"))
	}
	parts := strings.Split(strings.ReplaceAll(text, "_", ""), ":")
	total, err := strconv.ParseInt(parts[0], 0, 64)
	if err != nil {
		panic(py.Errorf("the integer does not fit in 64 bits; put it in quotes"))
	}
	for _, part := range parts[1:] { // base 60, as in 1:30
		digit, _ := strconv.ParseInt(part, 10, 64)
		if text[0] == '-' {
			digit = -digit
		}
		total = py.AsInt(m.Binary("+", m.Binary("*", total, int64(60)), digit))
	}
	return total
}

func parseFloat(text string) float64 {
	text = strings.NewReplacer("_", "", ".inf", "inf", ".nan", "nan").Replace(strings.ToLower(text))
	parts := strings.Split(strings.TrimLeft(text, "+-"), ":")
	total, unit := 0.0, 1.0
	for i := len(parts) - 1; i >= 0; i-- {
		f, err := strconv.ParseFloat(parts[i], 64)
		if err != nil && !math.IsInf(f, 0) {
			panic(py.Errorf("this is not a float"))
		}
		total, unit = total+float64(f*unit), unit*60
	}
	if text[0] == '-' {
		return -total
	}
	return total
}

// scalarText returns the tag of a scalar and how it is written.
func scalarText(v py.Value) (tag, text string) {
	switch v := v.(type) {
	case nil:
		return nullTag, "null"
	case bool:
		return boolTag, strconv.FormatBool(v)
	case int64:
		return intTag, strconv.FormatInt(v, 10)
	case float64:
		text = strings.NewReplacer("inf", ".inf", "nan", ".nan").Replace(py.FormatFloat(v))
		if !strings.Contains(text, ".") {
			text = strings.Replace(text, "e", ".0e", 1)
		}
		return floatTag, text
	case string:
		return strTag, v
	case py.Timestamp:
		return timeTag, string(v)
	}
	panic(py.Expected("a value that YAML can hold", v))
}
