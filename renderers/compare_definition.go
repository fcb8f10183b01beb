package renderers

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"refit/renderers/internal/linediff"
	"refit/spec"
)

const unset = "(unset)"

// setting is one value of a definition.
type setting struct {
	// exact tells whether it changed; shown is for people, and may leave things out.
	exact, shown string
}

func settingsOf[T any](d T) map[string]setting {
	settings := map[string]setting{}
	flatten(settings, "", reflect.ValueOf(d))
	return settings
}

// CompareBridges returns the keys that differ, with their values.
func CompareBridges(before, after spec.Bridge) []string { return compareDefinitions(before, after) }

func compareDefinitions[T any](before, after T) []string {
	oldSettings, newSettings := settingsOf(before), settingsOf(after)
	var summaries []string
	for _, key := range keysOfBoth(oldSettings, newSettings) {
		if was, is := oldSettings[key], newSettings[key]; was.exact != is.exact {
			summaries = append(summaries, summarise(key, was, is))
		}
	}
	return summaries
}

// freeText are the keys that may hold a password with nothing to tell it by, as in `mysql -pWORD`.
var freeText = []string{"command", "entrypoint", "healthcheck.test", "cmdline", "xml", "apply"}

var freeTextPrefixes = []string{"environment: ", "config: environment.", "config: cloud-init.", "config: user.", "config: raw."}

func summarise(key string, was, is setting) string {
	hidden := slices.Contains(freeText, key) || linediff.LooksSecret(key) ||
		slices.ContainsFunc(freeTextPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	switch {
	case hidden && was.exact == "":
		return key + " added"
	case hidden && is.exact == "":
		return key + " removed"
	case hidden || was.shown == is.shown:
		return key + " changed"
	}
	return fmt.Sprintf("%s: %s -> %s", key, cmp.Or(was.shown, unset), cmp.Or(is.shown, unset))
}

// flatten lists what v holds under the keys of its JSON form, so that a new kind or key needs nothing here.
func flatten(settings map[string]setting, key string, v reflect.Value) {
	switch value := reflect.Indirect(v); value.Kind() {
	case reflect.Invalid:
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(value.Type()) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if inner := value.FieldByIndex(field.Index); name != "" && name != "-" && !isAbsent(field, inner) {
				flatten(settings, strings.TrimPrefix(key+"."+name, "."), inner)
			}
		}
	case reflect.Map:
		for name, item := range value.Seq2() {
			flatten(settings, key+": "+name.String(), item)
		}
	default:
		exact, _ := json.Marshal(value.Interface()) // the hash has encoded it already
		settings[key] = setting{exact: string(exact), shown: linediff.Conceal(describe(key, value.Interface()))}
	}
}

func isAbsent(field reflect.StructField, v reflect.Value) bool {
	tag := field.Tag.Get("json")
	return strings.Contains(tag, ",omit") && v.IsZero() ||
		strings.HasSuffix(tag, ",omitempty") && v.Kind() == reflect.Slice && v.Len() == 0
}

// describe spells a value as one would write it in the spec.
func describe(key string, value any) string {
	switch value := value.(type) {
	case string:
		if strings.HasSuffix(key, ".url") {
			return withoutQuery(value)
		}
		return cmp.Or(value, `""`)
	case []string:
		return describeList(value, quoteIfNeeded)
	case []netip.Prefix:
		return describeList(value, netip.Prefix.String)
	case []spec.Port:
		return describeList(value, describePort)
	case []spec.Mount:
		return describeList(value, describeMount)
	case []spec.Attachment:
		return describeList(value, func(a spec.Attachment) string {
			return strings.Join(strings.Fields(a.Network.Name+" "+a.IPv4Address+" "+a.IPv6Address), " ")
		})
	case []spec.Device:
		return describeList(value, func(d spec.Device) string {
			return strings.TrimRight(d.Source+":"+d.Target+":"+d.Permissions, ":")
		})
	case []spec.Disk:
		return describeList(value, func(d spec.Disk) string {
			words := []string{d.Name, d.Path, d.Base.Path, withoutQuery(d.Base.URL), d.Pool}
			if d.Size > 0 {
				words = append(words, units.BytesSize(float64(d.Size)))
			}
			return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
		})
	case []spec.Interface:
		return describeList(value, func(i spec.Interface) string {
			text := i.Bridge + i.Network + " " + cmp.Or(i.Address, "dhcp")
			for _, part := range [][2]string{{" ", strings.Join(i.ExtraAddresses, " ")}, {" via ", i.Gateway}, {" ", i.ExtraGateway}, {" dns ", strings.Join(i.DNS, " ")}, {" mac ", i.MAC}} {
				if part[1] != "" {
					text += part[0] + part[1]
				}
			}
			return text
		})
	case int64:
		return describeNumber(key, value)
	}
	if reflect.TypeOf(value).Kind() == reflect.Slice {
		data, _ := json.Marshal(value)
		return string(data)
	}
	return fmt.Sprint(value)
}

// withoutQuery leaves out the part of a URL that may be a signature.
func withoutQuery(url string) string {
	url, _, _ = strings.Cut(url, "?")
	return url
}

func describeNumber(key string, number int64) string {
	switch key {
	case "cpus":
		return strconv.FormatFloat(float64(number)/1e9, 'f', -1, 64)
	case "mem_limit", "mem_reservation", "memswap_limit", "shm_size", "memory", "disk.size":
		if number >= 0 {
			return units.BytesSize(float64(number))
		}
	}
	return strconv.FormatInt(number, 10)
}

func describeList[T any](items []T, describeItem func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = describeItem(item)
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func quoteIfNeeded(word string) string {
	if word == "" || strings.ContainsAny(word, ", \n") {
		return strconv.Quote(word)
	}
	return word
}

func describePort(p spec.Port) string {
	host := p.Published
	if p.HostIP != "" {
		host = net.JoinHostPort(p.HostIP, p.Published)
	}
	text := fmt.Sprintf("%s:%d/%s", host, p.Target, p.Protocol)
	return strings.TrimSuffix(strings.TrimPrefix(text, ":"), "/tcp")
}

func describeMount(m spec.Mount) string {
	text := strings.TrimPrefix(m.Source+":"+m.Target, ":")
	if m.ReadOnly {
		text += ":ro"
	}
	return text
}
