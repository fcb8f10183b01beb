# packaging/dist sets the variables, and lays the files out under $ROOT.
name: refit
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
section: admin
maintainer: ${MAINTAINER}
description: |
  Keeps a host's workloads running the config that a directory describes
  refit renders the files of containers, VMs and processes, and replaces each
  workload whose config changed, even one that is crash-looping. It checks a
  new config first, and rolls back one that does not become ready.
suggests: [git, iptables, nftables]
rpm: {buildhost: localhost}

contents:
  - {src: "${ROOT}/usr/bin/refit", dst: /usr/bin/refit, expand: true}
  - {src: "${ROOT}/usr/lib/systemd/system/*.service", dst: /usr/lib/systemd/system/, expand: true}
  - {src: "${ROOT}/usr/lib/systemd/system/session-.scope.d/refit.conf", dst: /usr/lib/systemd/system/session-.scope.d/refit.conf, expand: true}
  - {src: ../refit-processes.service, dst: /usr/lib/systemd/system/multi-user.target.wants/refit-processes.service, type: symlink}
  - {src: "${ROOT}/usr/share/man/man1/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${ROOT}/usr/share/bash-completion/completions/refit", dst: /usr/share/bash-completion/completions/refit, expand: true}
  - {src: "${ROOT}/usr/share/fish/vendor_completions.d/refit.fish", dst: /usr/share/fish/vendor_completions.d/refit.fish, expand: true}
  - {src: "${ROOT}/usr/share/zsh/site-functions/_refit", dst: /usr/share/zsh/vendor-completions/_refit, expand: true, packager: deb}
  - {src: "${ROOT}/usr/share/zsh/site-functions/_refit", dst: /usr/share/zsh/site-functions/_refit, expand: true, packager: rpm}
  - {dst: /usr/share/refit, type: dir}
  - {src: "${ROOT}/usr/share/refit/*", dst: /usr/share/refit/, expand: true}
  # Operators may put credentials in it.
  - {src: packaging/systemd/refit.env, dst: /etc/default/refit, type: config|noreplace, file_info: {mode: 0600}}

scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove
