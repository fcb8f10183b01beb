# A Debian VM on libvirt's default network. Download a "genericcloud" qcow2 image to the path below
# and put your SSH key in ssh_keys. Then run `refit deploy` as root.
#
# An edit of the greeting reboots the guest with the new file, and keeps its disk and identity.
site: vms

vars:
  image: /var/lib/libvirt/images/debian-12-genericcloud-amd64.qcow2
  ssh_keys: []
  greeting: Hello from refit

vms:
  db:
    virt_type: auto
    memory: 512MiB
    disk: {base: "{{ image }}", size: 10GiB}
    interfaces: [{network: default}]
    user_data: {template: templates/cloud-config.j2}
    files:
      /etc/motd: {content: "{{ greeting }}\n"}
