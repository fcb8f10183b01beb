package spec

import (
	"fmt"
	"slices"
	"strings"
)

// unsupported maps the Compose keys that refit does without to what stands in for each.
// A map key may list several. Without this they would be taken for slips, and the nearest key often means something else.
type unsupported map[string]string

const doWithout = "remove it if you can do without it"

func (u unsupported) refusal(key string) string {
	for keys, instead := range u {
		if slices.Contains(strings.Fields(keys), key) {
			return fmt.Sprintf("%s is not supported: %s", key, instead)
		}
	}
	return ""
}

var unsupportedContainerKeys = unsupported{
	"build":          "refit runs images and does not build them; build it first, and name it with image",
	"configs":        "write them under files",
	"secrets":        "write them under files, with a mode and owner",
	"profiles":       "write enabled, with a variable",
	"links":          "containers of a site reach each other by name; use depends_on for the order",
	"external_links": "join that container's network, declared with `external: true`",
	"volumes_from":   "list the same named volumes under volumes",
	"deploy":         "write cpus, mem_limit, mem_reservation, gpus, restart and rollout directly",
	"scale":          "write one container for each copy, and give them a preset with extends",
	"label_file":     "write them under labels",
	"develop":        "refit replaces a container when its files change; see files and watch",
	"use_api_socket": "mount Docker's socket under volumes",
	"pre_start":      "write a container with job, and name it in depends_on",

	"cpu_count cpu_percent cpu_period cpu_quota": "write the limit as a number of CPUs, under cpus",
	"oom_kill_disable":                           "a negative oom_score_adj makes the kernel less likely to end it",
	"pull_refresh_after":                         "write `pull_policy: always`, or run `refit deploy --pull` from a timer",

	`annotations attach blkio_config cgroup_parent cpu_rt_period cpu_rt_runtime credential_spec device_cgroup_rules
	isolation mem_swappiness models post_start pre_stop provider storage_opt umask userns_mode uts`: doWithout,
}

func (*containerEntry) refusal(key string) string { return unsupportedContainerKeys.refusal(key) }

func (*attachmentEntry) refusal(key string) string {
	return unsupported{
		"mac_address": "write it beside networks, where it applies to the first network by name",

		"driver_opts gw_priority interface_name link_local_ips priority use_service_name_alias": doWithout,
	}.refusal(key)
}

func (*networkEntry) refusal(key string) string {
	return unsupported{"enable_ipv4": "a network always has IPv4; remove it"}.refusal(key)
}
