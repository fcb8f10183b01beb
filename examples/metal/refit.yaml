# Debian on one of two physical servers. Every address here is a placeholder: put in your own, and
# run this on one host of the servers' LAN, whose DHCP server stays as it is.
#
# `refit servers` shows what each BMC says. `refit deploy --install db` ERASES the disk named below
# on the first server, or on the second if that fails. A plain `refit deploy` never writes an image.
# An edit of the greeting reboots the machine with the new file, and keeps its data.
site: metal

vars:
  # Replace this with what `refit secret encrypt` prints.
  bmc_password: change-me
  ssh_keys: []
  greeting: Hello from refit

bridges:
  # The host's link to the servers' LAN. Keep the range clear of the DHCP server's.
  br-lan:
    external: true
    pool: {subnet: 192.0.2.0/24, range: 192.0.2.100-192.0.2.199, gateway: 192.0.2.1, dns: 192.0.2.1}

# The installer runs on this kernel and initrd, which need drivers for the servers' ports and disks.
# Those of Debian's linux-image-amd64 will do.
netboot:
  interface: br-lan
  kernel: /srv/boot/vmlinuz
  initrd: /srv/boot/initrd.img

servers:
  rack1-a:
    bmc: {url: "ipmi://198.51.100.7", username: admin, password: "{{ bmc_password }}"}
    mac: "00:00:5e:00:53:01"
    disk: {serial: SERIAL-OF-A}
  rack1-b:
    # Add `fingerprint` if this host does not trust the BMC's certificate.
    bmc: {url: "redfish://198.51.100.8", username: admin, password: "{{ bmc_password }}"}
    mac: "00:00:5e:00:53:02"
    disk: {serial: SERIAL-OF-B}

machines:
  db:
    servers: [rack1-a, rack1-b]
    # Take Debian's "generic" image. The "genericcloud" one lacks the drivers for real hardware.
    image: /srv/images/debian-13-generic-amd64.raw
    interfaces: [{bridge: br-lan, address: auto}]
    user_data: {template: templates/cloud-config.j2}
    files:
      /etc/motd: {content: "{{ greeting }}\n"}
