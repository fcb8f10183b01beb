package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/cli/cli/config"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/docker/go-units"

	"refit/internal/dockerclient"
	"refit/runtime"
)

// hubLogin is the key under which `docker login` keeps Docker Hub's credentials.
const hubLogin = "https://index.docker.io/v1/"

// sharedPull lets the workloads that want one image share one pull.
type sharedPull struct {
	taken chan struct{} // a lock that a context can give up on; it guards the fields below
	ended time.Time
	err   error
}

func (*driver) Refreshes(rev runtime.Revision) bool {
	c, err := definition(rev)
	return err == nil && c.PullPolicy == "always"
}

func (d *driver) Fetch(ctx context.Context, rev runtime.Revision, refresh bool, progress func(string)) error {
	c, err := definition(rev)
	if err != nil {
		return err
	}
	ref, asked := imageRef{c.Image, c.Platform}, time.Now()
	return d.use(ctx, func(e *engine) error {
		found, err := e.findImage(ctx, ref)
		switch {
		case err != nil:
			return err
		case found.ID != "" && (!refresh || c.PullPolicy == "never"):
			return nil
		case c.PullPolicy == "never":
			return fmt.Errorf("image %s is not on this host, and pull_policy is never; load or build it, or drop pull_policy", ref)
		}
		shared, _ := d.pulls.LoadOrStore(ref, &sharedPull{taken: make(chan struct{}, 1)})
		return shared.(*sharedPull).share(ctx, asked, func() error { return e.pull(ctx, ref, progress) })
	})
}

// share gives the result of a pull that ended after it was asked for, and else pulls.
func (p *sharedPull) share(ctx context.Context, asked time.Time, pull func() error) error {
	select {
	case p.taken <- struct{}{}:
		defer func() { <-p.taken }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if p.ended.After(asked) {
		return p.err
	}
	err := pull()
	if ctx.Err() == nil { // one caller's cancellation is no answer for the others
		p.ended, p.err = time.Now(), err
	}
	return err
}

func (e *engine) pull(ctx context.Context, ref imageRef, progress func(string)) error {
	name, err := reference.ParseNormalizedNamed(ref.name)
	if err != nil {
		return fmt.Errorf("image %s: %w", ref.name, err)
	}
	server := reference.Domain(name)
	auth, err := credentials(server)
	if err != nil {
		// A public image needs none, so a broken helper is not the end.
		progress(fmt.Sprintf("pulling without credentials for %s: %v", server, err))
	}
	progress("pulling " + ref.name)
	stream, err := e.ImagePull(ctx, ref.name, image.PullOptions{RegistryAuth: auth, Platform: ref.platform})
	if err == nil {
		defer stream.Close()
		err = followPull(stream, func(status string) { progress("pulling " + ref.name + ": " + status) })
	}
	if err != nil {
		return fmt.Errorf("pull %s: %w%s", ref, err, e.loginHint(server, err))
	}
	found, err := e.findImage(ctx, ref)
	if err == nil && found.ID == "" {
		return fmt.Errorf("pull %s: the registry has the image only for another platform", ref)
	}
	return err
}

func (r imageRef) String() string {
	if r.platform == "" {
		return r.name
	}
	return r.name + " for " + r.platform
}

// credentials returns the login for a registry. It is read at every pull, so that a running agent sees a
// `docker login`.
func credentials(server string) (string, error) {
	settings, err := config.Load(dockerclient.ConfigDir())
	if err != nil {
		return "", err
	}
	if server == "docker.io" {
		server = hubLogin
	}
	auth, err := settings.GetAuthConfig(server)
	if err != nil {
		return "", err
	}
	return registry.EncodeAuthConfig(registry.AuthConfig{
		Username: auth.Username, Password: auth.Password, ServerAddress: server,
		IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
	})
}

func (e *engine) loginHint(server string, err error) string {
	for _, sign := range []string{"unauthorized", "no basic auth credentials", "access denied"} {
		if strings.Contains(strings.ToLower(err.Error()), sign) {
			return fmt.Sprintf("; if the image is private, run `%s login %s` as the user that runs refit", e.command(), server)
		}
	}
	return ""
}

// followPull condenses the engine's messages to a line every two seconds.
func followPull(stream io.Reader, report func(string)) error {
	received := map[string]int64{} // by layer
	reported := time.Now()
	for messages := json.NewDecoder(stream); ; {
		var m jsonmessage.JSONMessage
		switch err := messages.Decode(&m); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case m.Error != nil:
			return m.Error
		case m.Status == "Downloading" && m.Progress != nil:
			received[m.ID] = m.Progress.Current
		}
		if time.Since(reported) >= 2*time.Second {
			var total int64
			for _, size := range received {
				total += size
			}
			report(units.HumanSize(float64(total)) + " received")
			reported = time.Now()
		}
	}
}
