# The hosts, and what each needs of its own system. With templates/sshd.conf.j2, it fits any other directory too.
hosts:
  node1: {ssh: admin@10.0.0.11} # a user with sudo and no password for it
  node2: {} # as `ssh node2` would, by your own ssh config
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
