//go:build kolla

package kolla_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"refit/internal/lab"
)

const (
	keystone  = "http://10.0.0.11:5000/v3"
	nova      = "http://10.0.0.11:8774/v2.1"
	placement = "http://10.0.0.11:8780"
)

// openstack calls the APIs of the cloud on a lab host.
type openstack struct {
	t      *testing.T
	client *http.Client
}

func newOpenStack(t *testing.T, host *lab.Host) openstack {
	dial := func(_ context.Context, network, address string) (conn net.Conn, err error) {
		host.InNetwork(func() error { conn, err = net.Dial(network, address); return nil })
		return conn, err
	}
	return openstack{t, &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{DialContext: dial}}}
}

// call ends the test unless the request succeeds. It decodes the answer unless into is nil.
func (o openstack) call(token, method, url, body string, into any) http.Header {
	o.t.Helper()
	request, err := http.NewRequestWithContext(o.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		o.t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("X-Auth-Token", token)
		request.Header.Set("X-Subject-Token", token)
	}
	response, err := o.client.Do(request)
	if err != nil {
		o.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && into != nil {
		err = json.Unmarshal(answer, into)
	}
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		o.t.Fatalf("%s %s: %s, %v\n%s", method, url, response.Status, err, answer)
	}
	return response.Header
}

func (o openstack) login(user, password, project string) (token string) {
	o.t.Helper()
	return o.call("", http.MethodPost, keystone+"/auth/tokens", fmt.Sprintf(`{"auth": {
		"identity": {"methods": ["password"], "password": {"user": {"name": %q, "password": %q, "domain": {"id": "default"}}}},
		"scope": {"project": {"name": %q, "domain": {"id": "default"}}}}}`, user, password, project), nil).Get("X-Subject-Token")
}

// member is a user in a project, by their ids.
type member struct{ User, Project struct{ ID string } }

// addMember makes a project, and a user with a role in it.
func (o openstack) addMember(admin, user, password, project string) (m member) {
	o.t.Helper()
	var found struct{ Roles []struct{ ID string } }
	o.call(admin, http.MethodPost, keystone+"/projects", fmt.Sprintf(`{"project": {"name": %q}}`, project), &m)
	o.call(admin, http.MethodPost, keystone+"/users", fmt.Sprintf(`{"user": {"name": %q, "password": %q}}`, user, password), &m)
	o.call(admin, http.MethodGet, keystone+"/roles?name=member", "", &found)
	o.call(admin, http.MethodPut, fmt.Sprintf("%s/projects/%s/users/%s/roles/%s", keystone, m.Project.ID, m.User.ID, found.Roles[0].ID), "", nil)
	return m
}

// holder has Keystone validate a token.
func (o openstack) holder(token string) member {
	o.t.Helper()
	var answer struct{ Token member }
	o.call(token, http.MethodGet, keystone+"/auth/tokens", "", &answer)
	return answer.Token
}

// providers are the ids under which compute hosts have reported their resources to Placement.
func (o openstack) providers(admin string) (ids []string) {
	o.t.Helper()
	var answer struct {
		Providers []struct{ UUID string } `json:"resource_providers"`
	}
	o.call(admin, http.MethodGet, placement+"/resource_providers", "", &answer)
	for _, provider := range answer.Providers {
		ids = append(ids, provider.UUID)
	}
	return ids
}

// heartbeat is when nova-compute last reported, which it does through RabbitMQ and nova-conductor.
func (o openstack) heartbeat(admin string) time.Time {
	o.t.Helper()
	var answer struct {
		Services []struct {
			UpdatedAt string `json:"updated_at"`
		}
	}
	o.call(admin, http.MethodGet, nova+"/os-services?binary=nova-compute", "", &answer)
	if len(answer.Services) != 1 {
		o.t.Fatalf("Nova knows %d compute services", len(answer.Services))
	}
	last, _ := time.Parse("2006-01-02T15:04:05", answer.Services[0].UpdatedAt) // zero before the first
	return last
}
