VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
# The slow packages come first, so that none is left to run alone at the end.
PACKAGES ?= ./test/... ./runtime/... ./...
FAULTS ?= 1000
FLEET_FAULTS ?= 100
SIMULATED_FAULTS ?= 1000000
SEED ?= 1
BENCH ?= .
RUN ?= .
FUZZTIME ?= 30s
PREFIX ?= /usr/local
ARCHS ?= amd64 arm64

LINT_VERSION := 2.12.2
LINTER := .cache/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
SOPS_VERSION := 3.13.1
SOPS := .cache/sops-$(SOPS_VERSION)/bin/sops
COMPOSE := .cache/compose/bin/docker-compose
PODMAN := .cache/podman
ANSIBLE := .cache/ansible
# What examples/web needs in the lab, beyond lab/packages.
WEB_PACKAGES := postgresql gunicorn python3-psycopg2 python3-pip
NFPM_VERSION := 2.48.0
NFPM := .cache/nfpm-$(NFPM_VERSION)/nfpm

# gRPC's debug pages use text/template, which makes the linker keep every exported method. Without them, refit is a sixth smaller.
GO_FLAGS = -tags grpcnotrace -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
SOURCES := go.mod $(shell find agent cmd internal renderers runtime spec -name testdata -prune -o -type f ! -name '*_test.go' -print)

.PHONY: all build manual install dist test test-long test-dist test-hosts test-podman test-kolla fuzz lint sops demo lab bench soak simulate modules

all: manual

build:
	CGO_ENABLED=0 go build $(GO_FLAGS) -o bin/refit ./cmd/refit

# These two are files, so that `sudo make install` after `make` needs no Go.
bin/refit: $(SOURCES)
	@$(MAKE) --no-print-directory build

bin/share/refit.zsh: bin/refit
	rm -rf bin/share && mkdir -p bin/share/man
	CGO_ENABLED=0 go run $(GO_FLAGS) -tags manual ./cmd/refit bin/share/man
	for shell in bash fish zsh; do bin/refit completion $$shell >bin/share/refit.$$shell || exit; done

manual: bin/share/refit.zsh

install: manual
	DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' packaging/install bin/refit

dist: build $(NFPM)
	@$(MAKE) --no-print-directory manual
	rm -rf dist
	for arch in $(ARCHS); do CGO_ENABLED=0 GOOS=linux GOARCH=$$arch go build $(GO_FLAGS) -o dist/refit-linux-$$arch ./cmd/refit || exit; done
	VERSION='$(VERSION)' packaging/dist $(NFPM) $(ARCHS)

$(NFPM):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v$(NFPM_VERSION)

test: sops
	PATH='$(CURDIR)/$(dir $(SOPS))':"$$PATH" lab/test $(PACKAGES)

sops: $(SOPS)

$(SOPS):
	command -v micromamba && micromamba create -qy -p '$(CURDIR)/$(dir $(@D))' -c conda-forge go-sops=$(SOPS_VERSION) || \
		GOBIN='$(CURDIR)/$(@D)' go install github.com/getsops/sops/v3/cmd/sops@v$(SOPS_VERSION)

test-long:
	lab/labhost guest debian
	lab/labhost guest incus
	lab/labhost guest server
	LONG=true LAB_PACKAGES='$(WEB_PACKAGES)' lab/test $(PACKAGES)

test-dist: modules dist
	LAB_PACKAGES='systemd bash-completion' lab/labhost with go test -v -count=1 -timeout 30m -tags long ./test/dist

test-hosts: modules
	@$(MAKE) --no-print-directory dist ARCHS=amd64
	lab/labhost guest host
	lab/labhost with go test -v -count=1 -timeout 3h -parallel 2 -tags long -run '$(RUN)' ./test/hosts

test-podman: modules $(PODMAN)/bin/podman
	LAB_PODMAN='$(CURDIR)/$(PODMAN)' lab/labhost with go test -count=1 -run Podman ./runtime/docker ./test/podman

$(PODMAN)/bin/podman:
	micromamba create -qy -p '$(CURDIR)/$(PODMAN)' -c conda-forge podman=5 crun

test-kolla: modules build $(ANSIBLE)/debian
	@test -d '$(KOLLA)/kolla/docker' -a -f '$(KOLLA_ANSIBLE)/ansible/site.yml' || \
		{ echo 'Name the checkouts: make test-kolla KOLLA=DIR KOLLA_ANSIBLE=DIR' >&2; exit 2; }
	lab/labhost guest openstack
	KOLLA='$(abspath $(KOLLA))' KOLLA_ANSIBLE='$(abspath $(KOLLA_ANSIBLE))' REFIT_TEST_BINARY='$(CURDIR)/bin/refit' \
		PATH='$(CURDIR)/$(ANSIBLE)/bin':"$$PATH" PYTHONPATH='$(CURDIR)/$(ANSIBLE)/debian:$(abspath $(KOLLA_ANSIBLE))' \
		PBR_VERSION=0.0.0 PYTHONDONTWRITEBYTECODE=1 LAB_PACKAGES='python3-oslo.config python3-oslo.utils' \
		lab/labhost with go test -v -count=1 -timeout 2h -tags kolla -run '$(RUN)' ./test/kolla

# Kolla needs a newer Ansible than Debian's, and two of Debian's modules, which the links reach inside a lab host.
$(ANSIBLE)/debian:
	micromamba create -qy -p '$(CURDIR)/$(ANSIBLE)' -c conda-forge python=3.12 ansible=13 \
		netaddr bcrypt passlib jmespath pbr docker-py dbus-python openssh
	mkdir $@ && ln -s /usr/lib/python3/dist-packages/oslo_config /usr/lib/python3/dist-packages/oslo_utils $@

# Go fuzzes one target at a time.
fuzz:
	@set -e; for dir in $$(go list -f '{{.Dir}}' $(PACKAGES)); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\).*/\1/p' "$$dir"/*.go); do \
			echo $$target; go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) $(FUZZFLAGS) "$$dir"; \
		done; \
	done

lint: $(LINTER)
	$(LINTER) run --allow-serial-runners $(PACKAGES)

# Building it takes minutes, so conda-forge's build comes first where micromamba is at hand.
$(LINTER):
	command -v micromamba && micromamba create -qy -p '$(CURDIR)/$(dir $(@D))' -c conda-forge golangci-lint=$(LINT_VERSION) || \
		GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)

demo: build
	examples/demo.sh processes

lab: build
	lab/labhost with examples/demo.sh docker
	lab/labhost with lab/vm-demo

bench: modules build $(COMPOSE)
	PATH='$(CURDIR)/$(dir $(COMPOSE))':"$$PATH" REFIT_TEST_BINARY='$(CURDIR)/bin/refit' LAB_PACKAGES='$(WEB_PACKAGES)' \
		lab/labhost with go test -run '^$$' -bench '$(BENCH)' -timeout 0 ./test/bench

# Without micromamba, the one on PATH is measured.
$(COMPOSE):
	if command -v micromamba; then micromamba create -qy -p '$(CURDIR)/$(dir $(@D))' -c conda-forge docker-compose; fi

soak: modules
	lab/labhost with go test -v -count=1 -timeout 0 ./test/soak -faults $(FAULTS) -seed $(SEED)
	lab/labhost with go test -v -count=1 -timeout 0 -tags long ./test/fleet -run Soak -faults $(FLEET_FAULTS)

# The simulator makes much garbage and keeps little, so rarer collections cost next to no memory.
simulate:
	GOGC=800 go test -C agent -timeout 0 -run RandomFaults -faults $(SIMULATED_FAULTS) -seed $(SEED)

# A lab host has no network.
modules:
	go mod download
