# A system container on a private bridge. Give LXD an image with cloud-init, then run `refit deploy` as root:
#
#   lxc image copy ubuntu:24.04 local: --alias ubuntu-24.04
#   incus image copy images:ubuntu/24.04/cloud local: --alias ubuntu-24.04    # with Incus
#
# An edit of the greeting restarts the guest with the new file, and keeps its root disk and address.
site: boxes

vars:
  image: ubuntu-24.04
  greeting: Hello from refit

bridges:
  br-boxes:
    nat: true
    pool: {subnet: 10.61.0.0/24, dns: [9.9.9.9]}

lxd:
  cache:
    image: "{{ image }}"
    cpus: 1
    memory: 512MiB
    interfaces: [{bridge: br-boxes, address: auto}]
    user_data: {template: templates/cloud-config.j2}
    files:
      /etc/motd: {content: "{{ greeting }}, at {{ workload_interfaces[0].address }}\n"}
