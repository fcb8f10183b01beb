inventory_hostname: a
group_names: [api, db]
hostvars:
  a: &a
    api_interface: br-api
    api_address_family: ipv4
    tunnel_interface: bond0.7
    tunnel_address_family: ipv6
    enable_haproxy: "yes"
    kolla_internal_vip_address: "2001:db8::a"
    mariadb_shard_id: 0
    enable_mariabackup: "no"
    database_password: root-pw
    mariadb_shard_root_user_prefix: root_
    mariadb_shard_backup_user_prefix: backup_
    nova_compute_availability_zone: east
    nova_compute_aggregates: [fast, big]
    ansible_facts:
      nodename: a.example
      br_api: {device: br-api, mtu: 1500, ipv4: {address: 192.0.2.1, prefix: "24"}, ipv4_secondaries: [{address: 192.0.2.250}]}
      bond0.7:
        ipv6:
          - {address: "2001:db8::a", prefix: "128", scope: global}
          - {address: "2001:db8::1", prefix: "64", scope: global}
          - {address: "fe80::1", prefix: "64", scope: link}
  b: {<<: *a, mariadb_shard_id: "1", enable_mariabackup: true, mariadb_backup_database_password: backup-pw, target: "2001:DB8:0::9"}
  c: {<<: *a, nova_compute_availability_zone: "", nova_compute_aggregates: [big], ansible_facts: {nodename: c.example}}
  bare: {ansible_facts: {nodename: bare.example}}
services:
  api: {enabled: "yes", group: api, haproxy: {api: {port: 1}, api_external: {port: 2}}}
  idle: {enabled: false, group: api, haproxy: {api: {port: 3}}}
  far: {enabled: true, group: compute, haproxy: {far: {port: 4}}}
  everywhere: {enabled: 1, group: all, haproxy: {}}
  chosen: {enabled: true, group: compute, host_in_groups: "True"}
  left: {enabled: true, group: api, host_in_groups: false}
cells:
  stdout_lines:
    - "+------+------+"
    - "| Name | UUID | Transport URL | Database Connection | Disabled |"
    - "|       | 11-aa | rabbit://q0 | mysql://d0 |  False   |"
    - "| cell1 | 22-bb | rabbit://q1 | mysql://d1 |  True    |"
    - "| twice | 33-cc | none:/ | mysql://d2 |  False   |"
    - "| twice | 44-dd | none:/ | mysql://d3 |  False   |"
batch: {classic: [a, b], multi: [[all, ironic-2, ironic], [ironic-1, ironic-3]]}
mixed: [192.0.2.1, db.example, "", "::1", 10.1.0.0/16, "fe80::100/10", true, null, 8.8.8.8, 3232235777, "2001:db8:32c:faad::/64"]
