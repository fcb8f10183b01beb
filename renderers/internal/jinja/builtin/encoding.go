package builtin

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"refit/internal/lazy"
	"refit/renderers/internal/jinja/py"
)

var encodingFilters = table{
	"b64encode(encoding?)": func(c *call) value {
		c.choice("encoding", "utf-8", "utf8", "UTF-8")
		return base64.StdEncoding.EncodeToString([]byte(c.str()))
	},
	"b64decode(encoding?)": decodeBase64,
	"md5|sha1()":           func(c *call) value { return c.digest(c.function.name) },
	"checksum()":           func(c *call) value { return c.digest("sha1") },
	"hash(hashtype?)":      func(c *call) value { return c.digest(c.text("hashtype", "sha1")) },
	"to_uuid(namespace?)":  toUUID,
	"quote()":              shellQuote,
	"urlencode()":          urlEncode,
	"urldecode()":          urlDecode,
	"urlsplit(query?)":     urlSplit,
}

func (c *call) needUTF8(decoded string, err error) string {
	if err != nil || !utf8.ValidString(decoded) {
		panic(c.errorf("the value does not decode to UTF-8 text"))
	}
	return decoded
}

func decodeBase64(c *call) value {
	c.choice("encoding", "utf-8", "utf8", "UTF-8")
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(c.str()), ""))
	return c.needUTF8(string(decoded), err)
}

var hashes = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
	"sha3_256": func() hash.Hash { return sha3.New256() }, "sha3_512": func() hash.Hash { return sha3.New512() },
}

func (c *call) digest(name string) string {
	if hashes[name] == nil {
		panic(c.errorf("use one of: %s", strings.Join(slices.Sorted(maps.Keys(hashes)), ", ")))
	}
	h := hashes[name]()
	h.Write([]byte(c.str()))
	return hex.EncodeToString(h.Sum(nil))
}

// toUUID gives the version 5 UUID of RFC 4122, by default in Ansible's namespace.
func toUUID(c *call) value {
	namespace, err := hex.DecodeString(strings.ReplaceAll(c.text("namespace", "361E6D51-FAEC-444A-9079-341386DA8E2E"), "-", ""))
	if err != nil || len(namespace) != 16 {
		panic(c.errorf("the namespace must be a UUID"))
	}
	id := sha1.Sum(append(namespace, c.str()...))
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
}

var shellSafe = lazy.MustCompile(`^[\w@%+=:,./-]+$`)

func shellQuote(c *call) value {
	if c.in == nil {
		return "''"
	}
	if isA[py.Markup](c.in) {
		panic(c.errorf("Ansible would HTML-escape the quotes; use to_json for tojson, or add ~ '' first"))
	}
	if text := c.str(); !shellSafe.MatchString(text) {
		return "'" + py.Replace(text, "'", `'"'"'`, -1) + "'"
	}
	return c.str()
}

func urlEncode(c *call) value {
	items := c.in
	if py.IsDict(c.in) {
		items = py.NewList(pairs(py.AsDict(c.in))...)
	}
	if _, isList := items.(*py.List); !isList {
		return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(c.str()))
	}
	var query py.Buffer
	for i, item := range py.Iterate(items) {
		if i > 0 {
			query.Add("&")
		}
		key, v := c.pair(item)
		query.Add(url.QueryEscape(c.Str(key)), "=", url.QueryEscape(c.Str(v)))
	}
	return query.String()
}

func urlDecode(c *call) value { return c.needUTF8(url.QueryUnescape(c.self())) }

var (
	urlParts  = lazy.MustCompile(`^(?:([a-zA-Z][a-zA-Z\d+.-]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$`)
	hostParts = lazy.MustCompile(`^(?:([^:]*)(:.*)?(@))?(?:\[([\da-fA-F:.]+)\]|([^:@\[\]%]*))(?::(\d{0,5}))?$`)
)

// urlSplit follows Python's urlsplit, which unlike net/url decodes nothing.
func urlSplit(c *call) value {
	if strings.ContainsFunc(c.self(), func(r rune) bool { return r <= ' ' }) {
		panic(c.errorf("the URL has whitespace in it"))
	}
	parts := urlParts.FindStringSubmatch(c.self())
	host := hostParts.FindStringSubmatch(parts[2])
	if host == nil {
		panic(c.errorf("the URL's host or port is not valid"))
	}
	name := host[4] + host[5]
	port, hasPort := parseInt(host[6], 10)
	fields := map[string]value{
		"scheme": lower(parts[1]), "netloc": parts[2], "path": parts[3], "query": parts[4], "fragment": parts[5],
		"username": valueIf(host[3] != "", host[1]), "password": valueIf(host[2] != "", strings.TrimPrefix(host[2], ":")),
		"hostname": valueIf(name != "", lower(name)), "port": valueIf(hasPort, port),
	}
	names := slices.Sorted(maps.Keys(fields))
	if c.flag("query") {
		return fields[c.choice("query", names...)]
	}
	d := py.NewDict()
	for _, name := range names {
		d.Set(name, fields[name])
	}
	return d
}

func valueIf(present bool, v value) value {
	if !present {
		return nil
	}
	return v
}
