# The hosts, and the sshd config and sysctl that each gets. To use this file in another directory, also copy templates/sshd.conf.j2.
hosts:
  node1: {ssh: admin@10.0.0.11} # a user who may use sudo without a password
  node2: {} # reached as with `ssh node2`, by your own ssh config
  node3: {ssh: root@10.0.0.13}

system:
  sshd:
    unit: ssh.service # sshd.service outside Debian and Ubuntu
    files:
      /etc/ssh/sshd_config.d/50-site.conf: {template: templates/sshd.conf.j2}
    check: [sshd, -t]
    reload: true
    ready: {port: 22}

  sysctl:
    files:
      /etc/sysctl.d/60-site.conf: {content: "net.core.somaxconn = 8192\n"}
    apply: [sysctl, --system]
