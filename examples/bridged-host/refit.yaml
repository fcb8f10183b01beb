# A container and a VM on the host's own LAN, and a second container behind NAT.
# Set the variables for your host, and read docs/bridges.md before the first deploy.
site: bridged

vars:
  uplink: eth0
  lan: 10.0.0
  base_image: /srv/images/debian-12.qcow2

bridges:
  br-lan:
    ports: ["{{ uplink }}"]         # its addresses and routes move to the bridge
    verify: ["{{ lan }}.1:22"]      # refit undoes a change that cuts the host off from this or from the gateway
    pool:
      subnet: "{{ lan }}.0/24"
      range: "{{ lan }}.100-{{ lan }}.199"   # must not overlap the LAN's DHCP range
      gateway: "{{ lan }}.1"
      dns: ["{{ lan }}.1"]
  br-private:
    nat: true
    pool: {subnet: 10.99.0.0/24}

containers:
  web:
    image: busybox:1.37
    init: true
    command: [httpd, -f, -h, /www]
    interfaces: [{bridge: br-lan, address: auto}]
    files:
      /www/index.html: {content: "{{ workload.name }} on {{ inventory_hostname }}\n"}
    ready: {port: 80, path: /}
  worker:
    image: busybox:1.37
    init: true
    command: [sleep, infinity]
    interfaces: [{bridge: br-private, address: auto}]

vms:
  db:
    disk: {base: "{{ base_image }}"}
    interfaces: [{bridge: br-lan, address: auto}]
