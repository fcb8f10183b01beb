package release

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"refit/test/internal/rig"
)

// surface is a set of things that a program can rely on, such as "refit deploy --prune".
type surface map[string]bool

func (s surface) add(format string, args ...any) { s[fmt.Sprintf(format, args...)] = true }

// addJSON adds the path and the type of each field in a stream of JSON values.
func (s surface) addJSON(t *testing.T, what, stream string) {
	t.Helper()
	for values := json.NewDecoder(strings.NewReader(stream)); values.More(); {
		var value any
		if err := values.Decode(&value); err != nil {
			t.Fatalf("%s: %v in:\n%s", what, err, stream)
		}
		s.addFields(what+": field ", value)
	}
}

func (s surface) addFields(path string, value any) {
	switch value := value.(type) {
	case nil:
		s.add("%s", path)
		return
	case map[string]any:
		for key, field := range value {
			s.addFields(path+"."+key, field)
		}
	case []any:
		for _, item := range value {
			s.addFields(path+"[]", item)
		}
	}
	s.add("%s", path)
	s.add("%s of type %T", path, value)
}

// addCommand runs a command with -o json, and adds its exit status and its fields.
func (s surface) addCommand(t *testing.T, site *rig.Site, when, command string) {
	t.Helper()
	result := site.Run(append(strings.Fields(command), "-o", "json")...)
	what := fmt.Sprintf("%s, `%s`", when, strings.ReplaceAll(command, site.Dir, "DIR"))
	s.add("%s: exit status %d", what, result.Code)
	s.addJSON(t, what, result.Stdout)
}

// expectKept reports what today's surface lacks of the release's. Additions are fine.
func expectKept(t *testing.T, released, today surface) {
	t.Helper()
	if len(released) == 0 {
		t.Fatal("nothing was found in the release")
	}
	for _, item := range slices.Sorted(maps.Keys(released)) {
		if !today[item] {
			t.Errorf("lost: %s", item)
		}
	}
}

// compare collects a surface from each release and from today's binary, each on a new site.
func compare(t *testing.T, collect func(*testing.T, *rig.Site, surface)) {
	eachRelease(t, func(t *testing.T, r release) {
		of := func(binary string) surface {
			site, found := rig.New(t), surface{}
			site.Binary = binary
			collect(t, site, found)
			return found
		}
		expectKept(t, of(r.binary), of(rig.Binary))
	})
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	helpFlag    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[a-z-]+)( \S)?`)
)

func TestCommandsAndFlagsAreKept(t *testing.T) {
	compare(t, func(t *testing.T, site *rig.Site, found surface) {
		for queue := []string{"refit"}; len(queue) > 0; queue = queue[1:] {
			command := queue[0]
			_, help, _ := strings.Cut(site.OK(append(strings.Fields(command)[1:], "--help")...).Stdout, "\nUsage:\n")
			for _, match := range helpCommand.FindAllStringSubmatch(help, -1) {
				if match[1] != "refit" { // a line of usage
					queue = append(queue, command+" "+match[1])
				}
			}
			for _, match := range helpFlag.FindAllStringSubmatch(help, -1) {
				short, long, value := match[1], match[2], ""
				if match[3] != "" {
					value = " VALUE"
				}
				found.add("%s %s%s", command, long, value)
				if short != "" {
					found.add("%s %s for %s", command, short, long)
				}
			}
		}
	})
}

// schema is the part of a JSON Schema that names keys and values.
type schema struct {
	Ref                                        string `json:"$ref"`
	Definitions, Properties, PatternProperties map[string]*schema
	AdditionalProperties, Items                *schema
	AnyOf                                      []*schema
	Enum                                       []json.RawMessage
}

// UnmarshalJSON also accepts true and false, which are schemas without keys.
func (s *schema) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	type plain schema
	return json.Unmarshal(data, (*plain)(s))
}

func TestSpecKeysAreKept(t *testing.T) {
	compare(t, func(t *testing.T, site *rig.Site, found surface) {
		var root schema
		must(t, json.Unmarshal([]byte(site.OK("schema").Stdout), &root))
		var walk func(path string, s *schema, outer []*schema)
		walk = func(path string, s *schema, outer []*schema) {
			if s == nil || slices.Contains(outer, s) {
				return
			}
			outer = append(outer, s)
			for _, keys := range []map[string]*schema{s.Properties, s.PatternProperties} {
				for key, value := range keys {
					found.add("%s.%s", path, key)
					walk(path+"."+key, value, outer)
				}
			}
			for _, value := range s.Enum {
				found.add("%s: %s", path, value)
			}
			for _, choice := range s.AnyOf {
				walk(path, choice, outer)
			}
			walk(path, root.Definitions[strings.TrimPrefix(s.Ref, "#/definitions/")], outer)
			walk(path+".*", s.AdditionalProperties, outer)
			walk(path+"[]", s.Items, outer)
		}
		walk("spec key ", &root, nil)
	})
}

// app is a process that runs the file "run". It stays down after a crash, so what refit says of that does not depend on timing.
const app = "processes:\n  app: {command: [sh, run], restart: 'no', files: {run: {source: run}}, ready: {log: serving, stable: 0s}}\n"

const serve = "echo serving; exec sleep 3600\n"

func TestJSONFieldsAndExitCodesAreKept(t *testing.T) {
	compare(t, func(t *testing.T, site *rig.Site, found surface) {
		run := func(when string, commands ...string) {
			t.Helper()
			for _, command := range commands {
				found.addCommand(t, site, when, command)
			}
		}
		site.Spec(app)
		site.Write("run", serve)
		site.Write("old/refit.yaml", "site: "+site.Name)
		run("on a new site", "version", "validate", "render", "render --compare "+site.Path("old"), "diff --exit-code "+site.Path("old")+" "+site.Dir,
			"plan --exit-code", "status --exit-code", "deploy --no-such-flag", "deploy nobody", "deploy")
		run("in sync", "plan --exit-code", "status --exit-code", "logs app", "rollback app")
		site.Write("run", "# second\n"+serve)
		run("after an edit", "plan", "reconfigure", "rollback app", "stop app", "pause app", "pause")
		run("under holds", "plan", "status", "deploy", "resume")
		site.Write("run", "echo broken; exit 1")
		run("after a bad edit", "deploy", "plan", "status", "history")

		site.Write("run", "exec sleep 3600")
		deploy := site.Start("deploy")
		site.AwaitStatus("app", "on trial", func(w rig.Workload) bool { return w.State == "starting" && w.Running == w.Desired })
		deploy.Signal(syscall.SIGINT)
		found.add("interrupted, `deploy`: exit status %d", deploy.Wait().Code)

		site.Spec(app + "no_such_key: true")
		run("with an invalid spec", "validate", "plan", "deploy", "status", "doctor")
		site.Spec(app)
		run("at the end", "destroy", "destroy --yes --data")
	})
}

var (
	listenAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)
	metricType    = regexp.MustCompile(`(?m)^# TYPE (refit_.*)`)
	metricSeries  = regexp.MustCompile(`(?m)^(refit_\w+)\{(.*)\}`)
	metricLabel   = regexp.MustCompile(`(\w+)="`)
)

func TestRoutesMetricsAndLogFieldsAreKept(t *testing.T) {
	compare(t, func(t *testing.T, site *rig.Site, found surface) {
		site.Spec(app)
		site.Write("run", serve)
		agent := site.Agent("--listen", "127.0.0.1:0", "-o", "json")
		site.AwaitSync("app")
		site.Write("run", "echo broken; exit 1")
		agent.Await(`"level":"ERROR"`)
		site.AwaitState("app", "ready")

		get := func(route string) string {
			response, err := http.Get("http://" + listenAddress.FindString(agent.Output()) + route)
			must(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			must(t, err)
			media, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
			found.add("GET %s: %s, %s", route, response.Status, media)
			return string(body)
		}
		for _, route := range regexp.MustCompile(`/\S+`).FindAllString(get("/"), -1) {
			get(route)
		}
		found.addJSON(t, "GET /status", get("/status"))
		metrics := get("/metrics")
		for _, match := range metricType.FindAllStringSubmatch(metrics, -1) {
			found.add("metric %s", match[1])
		}
		for _, series := range metricSeries.FindAllStringSubmatch(metrics, -1) {
			for _, label := range metricLabel.FindAllStringSubmatch(series[2], -1) {
				found.add("label %s of metric %s", label[1], series[1])
			}
		}

		agent.Signal(syscall.SIGTERM)
		result := agent.Wait()
		found.add("terminated, `agent`: exit status %d", result.Code)
		found.addJSON(t, "the agent's log", result.Stderr)
	})
}
