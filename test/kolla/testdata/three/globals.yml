---
kolla_internal_vip_address: 10.0.0.250
network_interface: eth0
neutron_external_interface: eth1
