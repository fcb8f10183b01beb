# A web server on every host of a group, and two workers wherever there is room.
#
#   refit agent --etcd ENDPOINTS         # on each host
#   refit fleet push --etcd ENDPOINTS    # in this folder, after each edit
site: shop

hosts:
  node1: {groups: [web]}
  node2: {groups: [web]}
  node3: {}

vars:
  greeting: Hello

rollout: {max_unavailable: 1}    # one host changes at a time, which is the default

containers:
  web:
    placement: {groups: [web]}
    image: nginx:1.27
    ports: ["8080:80"]
    files:
      /etc/nginx/nginx.conf: {template: templates/nginx.conf.j2}
    check: [nginx, -t]
    ready: {port: 80, path: /}

  worker:
    placement: {replicas: 2}
    depends_on: [web]            # waits for web, even where that runs on another host
    image: busybox:1.37
    mem_limit: 64m
    command: [sh, -c, "trap exit TERM; echo working on {{ inventory_hostname }}; sleep 1000000 & wait"]
    ready: {log: working}
