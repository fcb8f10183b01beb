# Three hosts, set up over SSH: sshd's config, a sysctl and nginx. They need Docker and systemd, and no refit.
# In a copy of this folder, name your own hosts in refit.d/hosts.yaml. Then, on your own machine:
#
#   refit plan --ssh
#   refit deploy --ssh
#   refit status --ssh
#
# Change something and deploy again. One host changes at a time, and the first failure stops the rest.
site: front

vars:
  greeting: Hello

containers:
  web:
    image: nginx:1.27
    ports: ["8080:80"]
    files:
      /etc/nginx/nginx.conf: {template: templates/nginx.conf.j2}
    check: [nginx, -t]
    reload: SIGHUP
    ready: {port: 80, path: /}
