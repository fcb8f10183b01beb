package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"refit/agent"
	"refit/internal/checkout"
	"refit/runtime/bridge"
	"refit/spec"
)

// app holds the global flags, and where output goes: results to out, progress and errors to log.
type app struct {
	configDir, stateDir, host, identity, output string
	out, log                                    *printer
	// monitor is set while an agent is listened to, or reports to systemd.
	monitor      *agent.Monitor
	pullInterval time.Duration
	// renameHost is a flag of deploy and agent.
	renameHost bool
	// runSOPS is a flag of the commands that need no key.
	runSOPS bool
	// started is set once the command line has been accepted.
	started bool
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "refit",
		Short: "Keep a host's workloads running the configuration that a directory describes",
		Long: `refit runs the workloads (containers, processes, VMs and more) that a directory of YAML files and
templates describes. When a workload's settings or config files change, refit replaces or reloads it,
and rolls back if the new revision does not become ready. All workloads of one directory form a site.

To begin, run "refit init mysite", and then "refit deploy" in that folder.

Exit status: 0 success, 1 failure, 2 wrong usage, 3 differences found, 130 interrupted.`,
		Version:           buildVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return a.start(command) },
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.configDir, "config", "c", "", "the `directory` with refit.yaml (default $REFIT_CONFIG, else . if it holds refit.yaml, else /etc/refit)")
	flags.StringVar(&a.stateDir, "state", "", "the `folder` where refit keeps its records (default $REFIT_STATE, else /var/lib/refit for root, else $XDG_STATE_HOME/refit)")
	flags.StringVar(&a.host, "host", "", "this host's `name` in the directory (default $REFIT_HOST, else the hostname)")
	flags.StringVar(&a.identity, "identity", "", "the key `file` for secrets (default $REFIT_IDENTITY)")
	flags.StringVarP(&a.output, "output", "o", "text", "the output `format`: text or json; also markdown for diff, and github for validate")

	cobra.EnableCommandSorting = false
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Offline:", []*cobra.Command{a.initCommand(), a.importCommand(), a.validateCommand(), a.renderCommand(), a.diffCommand(), a.secretCommand()}},
		{"Change the host:", []*cobra.Command{a.planCommand(), a.deployCommand(), a.reconfigureCommand(), a.restartCommand(), a.agentCommand(), a.restoreBridgesCommand(), a.stopProcessesCommand(), a.destroyCommand()}},
		{"Physical servers:", []*cobra.Command{a.serversCommand()}},
		{"Change many hosts:", []*cobra.Command{a.fleetCommand()}},
		{"Look at the host:", []*cobra.Command{a.statusCommand(), a.logsCommand(), a.historyCommand(), a.sitesCommand(), a.doctorCommand(), a.factsCommand()}},
		{"Run a command:", []*cobra.Command{a.execCommand(), a.runCommand()}},
		{"Hold a workload as it is:", []*cobra.Command{a.rollbackCommand(), a.stopCommand(), a.pauseCommand(), a.resumeCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(a.schemaCommand(), a.versionCommand(), a.serveSSHCommand())
	a.addCompletions(root)
	return root
}

// extraFormat is the annotation that names a command's third output format.
const extraFormat = "format"

func (a *app) start(command *cobra.Command) error {
	if formats := strings.Fields("text json " + command.Annotations[extraFormat]); !slices.Contains(formats, a.output) {
		return fmt.Errorf("unknown output format %q; use %s", a.output, strings.Join(formats, " or "))
	}
	a.started = true
	a.configDir = cmp.Or(a.configDir, os.Getenv("REFIT_CONFIG"))
	a.stateDir = cmp.Or(a.stateDir, os.Getenv("REFIT_STATE"))
	a.identity = cmp.Or(a.identity, os.Getenv("REFIT_IDENTITY"))
	if a.host = cmp.Or(a.host, os.Getenv("REFIT_HOST")); a.host != "" {
		return nil
	}
	var err error
	a.host, err = os.Hostname()
	return err
}

func (a *app) json() bool { return a.output == "json" }

// directory is absolute, but keeps its symlinks: one that is swapped must be followed anew.
func (a *app) directory() (string, error) {
	if a.configDir != "" {
		return filepath.Abs(a.configDir)
	}
	for _, dir := range []string{".", "/etc/refit"} {
		if found, _ := filepath.Glob(filepath.Join(dir, "refit.y*ml")); len(found) > 0 {
			return filepath.Abs(dir)
		}
	}
	state, _ := a.state() // without one, no repository is followed
	switch followed := agent.FollowedDirectories(state); {
	case len(followed) == 1:
		return followed[0], nil
	case len(followed) > 1:
		return "", fmt.Errorf("this host has several directories from git, fleets or --ssh; name one of %s with -c; `refit sites` says which is which", strings.Join(followed, ", "))
	}
	if sites, _ := agent.Sites(state); len(sites) > 0 {
		return "", errors.New("there is no refit.yaml here or in /etc/refit; name the directory with -c; `refit sites` lists those of this host")
	}
	return "", errors.New("there is no refit.yaml here or in /etc/refit; name the directory with -c, or start one with `refit init`")
}

func (a *app) state() (string, error) {
	switch {
	case a.stateDir != "":
		return filepath.Abs(a.stateDir)
	case os.Geteuid() == 0:
		return "/var/lib/refit", nil
	case os.Getenv("XDG_STATE_HOME") != "":
		return filepath.Abs(filepath.Join(os.Getenv("XDG_STATE_HOME"), "refit"))
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a state folder with --state", err)
	}
	return filepath.Join(home, ".local", "state", "refit"), nil
}

func (a *app) open(command *cobra.Command, report func(agent.Event)) (*agent.Site, error) {
	config, configErr := a.config(command, report)
	dir, err := a.directory()
	if err = cmp.Or(err, configErr); err != nil {
		return nil, err
	}
	if config.Dir = dir; config.Identity == "" && checkout.IsSent(dir) {
		config.Identity = hostIdentity()
	}
	return agent.Open(config)
}

// config lacks the directory.
func (a *app) config(command *cobra.Command, report func(agent.Event)) (agent.Config, error) {
	state, err := a.state()
	return agent.Config{
		StateDir: state, Host: a.host, Identity: a.identity, Command: command.Name(), Engines: engines, Bridges: bridge.New, Report: report,
		Monitor: a.monitor, RenameHost: a.renameHost, PullInterval: a.pullInterval,
	}, err
}

func (a *app) addRenameFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.renameHost, "rename-host", false, "confirm that this host has another name than the site was deployed as")
}

// withSite runs work on the site, showing its progress. That has ended when the result is returned.
func withSite[T any](a *app, command *cobra.Command, work func(*agent.Site) (T, error)) (result T, err error) {
	progress := startProgress(command.Context(), a.log)
	defer progress.stop()
	site, err := a.open(command, progress.report)
	if err != nil {
		return result, err
	}
	return work(site)
}

// show prints a result as JSON, or else calls text.
func (a *app) show(result any, text func()) {
	if a.json() {
		a.out.json(result)
	} else {
		text()
	}
}

// fail reports the error that ended a command.
func (a *app) fail(err error) {
	problems := []*spec.Problem{{Message: err.Error()}}
	switch {
	case errors.As(err, new(*spec.Problem)):
		problems = spec.Problems(err)
		a.printProblems(problems, nil)
	case logsToJournal(): // where only the logger can give it a priority
		a.logger(false).Error(err.Error())
	default:
		a.log.lines(red, "refit: "+err.Error())
	}
	if a.json() {
		a.out.json(struct {
			Errors []*spec.Problem `json:"errors"`
		}{problems})
	}
}

func (a *app) printProblems(errs, warnings []*spec.Problem) {
	for _, warning := range warnings {
		a.log.line(yellow, "%s: warning: %s", warning.Pos, warning.Message)
	}
	for _, problem := range errs {
		a.log.line(red, "%s", problem)
	}
}

func failureIf(failed bool) error {
	if failed {
		return exitFailure
	}
	return nil
}

// optionalName is the one argument of a command such as `pause [NAME]`, or "".
func optionalName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

func oneName(command *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes the name of one workload", command.Name())
	}
	return nil
}
