package agent

import (
	"maps"
	"slices"

	"refit/agent/internal/lock"
	"refit/agent/internal/source"
	"refit/agent/internal/store"
	"refit/internal/checkout"
)

// SiteSummary is what the state folder and the locks say of one site.
type SiteSummary struct {
	Name string `json:"name"`
	// Directory is the one that it was last deployed from. For any other source, that is a checkout in the state folder.
	Directory string `json:"directory"`
	// Source is "directory", "repository", "fleet" or "ssh".
	Source string `json:"source"`
	// Repository is the URL without credentials, if it is on record.
	Repository string `json:"repository,omitempty"`
	// Workloads are those that have a record.
	Workloads []string `json:"workloads"`
	// AgentPID is 0 when no agent runs the site.
	AgentPID int  `json:"agent_pid,omitempty"`
	Paused   bool `json:"paused"`
	// Error says why some of this is not known.
	Error string `json:"error,omitempty"`
}

// Sites lists those of a state folder, by name. It reads no directory and asks no engine.
func Sites(stateDir string) ([]SiteSummary, error) {
	directories, err := store.Sites(stateDir)
	sites := []SiteSummary{}
	for _, name := range slices.Sorted(maps.Keys(directories)) {
		site := SiteSummary{Name: name, Directory: directories[name], Source: "directory", Workloads: []string{}}
		if _, followed := checkout.HomeOf(site.Directory, checkout.Git); followed {
			site.Source, site.Repository = "repository", source.GitURL(site.Directory)
		} else if _, followed := checkout.HomeOf(site.Directory, checkout.Fleet); followed {
			site.Source = "fleet"
		} else if _, sent := checkout.HomeOf(site.Directory, checkout.SSH); sent {
			site.Source = "ssh"
		}
		if err := site.read(stateDir); err != nil {
			site.Error = err.Error()
		}
		sites = append(sites, site)
	}
	return sites, err
}

func (site *SiteSummary) read(stateDir string) error {
	locks, err := lock.For(site.Name, lock.Holder{})
	if err != nil {
		return err
	}
	agent, _ := locks.RunningAgent()
	records := store.Open(stateDir, site.Name)
	records.FallBackTo(locks.Dir)
	names, err := records.Names()
	if site.AgentPID, site.Workloads = agent.PID, append(site.Workloads, names...); err != nil {
		return err
	}
	site.Paused, err = records.Paused()
	return err
}
