# The host's own sshd, chrony and sysctls, with Debian's and Ubuntu's names. Install openssh-server and chrony first.
site: base

vars:
  max_auth_tries: 4
  time_servers: [time.cloudflare.com]

system:
  sshd:
    unit: ssh.service
    reload: true
    check: [sshd, -t]
    ready: {port: 22}
    files:
      /etc/ssh/sshd_config.d/50-site.conf: {template: sshd.conf.j2}

  chrony:
    unit: chrony.service
    check: [chronyd, -p]
    files:
      /etc/chrony/conf.d/site.conf: {template: chrony.conf.j2}

  sysctl:
    apply: [sysctl, --system]
    files:
      /etc/sysctl.d/60-site.conf: {content: "net.core.somaxconn = 8192\n"}
