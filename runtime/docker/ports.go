package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"

	"refit/internal/lazy"
	"refit/runtime"
	"refit/runtime/internal/engineerr"
)

var portClash = lazy.MustCompile(`Bind for \S*:(\d+) failed: port is already allocated`)

// explainPortClash names who has the port that a start was refused for. Any other error stays as it is.
func (e *engine) explainPortClash(ctx context.Context, refused container.InspectResponse, refusal error) error {
	match := portClash.FindStringSubmatch(refusal.Error())
	if match == nil {
		return refusal
	}
	running, err := e.ContainerList(ctx, container.ListOptions{})
	if err != nil {
		return refusal
	}
	for _, c := range running {
		for _, port := range c.Ports {
			if strconv.Itoa(int(port.PublicPort)) == match[1] && len(c.Names) > 0 {
				return fmt.Errorf("container %s publishes port %s; stop it, or choose another port", c.Names[0][1:], match[1])
			}
		}
	}
	// Only dockerd's memory has the reservation, and no call of the API reaches it.
	leak := fmt.Sprintf("port %s is reserved by Docker, though no container publishes it, as can happen "+
		"when the host goes down during a start; restart dockerd to free it", match[1])
	if e.predecessorDoesWithout(ctx, refused, match[1]) {
		return errors.New(leak + ", and deploy again")
	}
	return engineerr.Transient(errors.New(leak))
}

// predecessorDoesWithout reports whether the workload has another container that does not need the port,
// so that a rollback would help.
func (e *engine) predecessorDoesWithout(ctx context.Context, refused container.InspectResponse, port string) bool {
	instances, _ := e.list(ctx, refused.Config.Labels[labelName])
	return slices.ContainsFunc(instances, func(inst runtime.Instance) bool {
		return inst.ID != refused.ID && !inst.Scratch &&
			!slices.ContainsFunc(inst.Claims, func(claim string) bool { return strings.HasPrefix(claim, "port "+port+"/") })
	})
}
