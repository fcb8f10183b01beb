---
kolla_base_distro: debian
docker_registry: ""
docker_namespace: stand-in
openstack_tag: lab

# One host, with no load balancer.
network_interface: eth0
kolla_internal_vip_address: 10.0.0.11
enable_haproxy: false
enable_proxysql: false

# Only the services that the stand-in images have.
enable_openstack_core: false
enable_keystone: true
enable_nova: true
enable_fluentd: false
enable_nova_ssh: false
nova_console: none

# The host shares the machine's kernel, and has no KVM.
set_sysctl: false
modules: [] # what the role module-load would load
nova_compute_virt_type: qemu

# A lab host may not be allowed to raise its limits.
default_container_dimensions_docker: {ulimits: {nofile: {soft: 8192, hard: 8192}}}
nova_libvirt_default_dimensions: {}

openstack_service_workers: 1
openstack_service_rpc_workers: 1
mariadb_innodb_log_file_size_mb: 64
