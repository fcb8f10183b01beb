# A small OpenStack, laid out as Kolla-Ansible would. The scripts in files/ stand in for Kolla's
# images, so one machine can play either host:
#
#   export REFIT_IDENTITY=example-key.txt
#   refit deploy --host node1
#   sed -i s/qemu/kvm/ config/nova/node1/nova-compute.conf
#   refit plan --host node1     # replaces nova-compute, and nothing else
site: kolla
vars_files: [globals.yml, passwords.yml]
recipients: [age1df5y3uqt3agde83dy7nrg7j6r8ucvt0mvqz44xlf7uvd3upghyzqr4jg74]

hosts:
  node1:
    groups: [control, compute]
    vars:
      api_address: 192.0.2.11 # the kolla_address filter needs nothing more
  node2:
    groups: [compute]
    vars: # without api_address, kolla_address reads the facts that Ansible would gather
      network_interface: bond0
      ansible_facts:
        bond0: {ipv4: {address: 192.0.2.12}}
groups:
  control:
    vars: {openstack_service_workers: 4}

presets:
  kolla:
    image: busybox:1.37
    command: [kolla_start]
    network_mode: host
    environment: {KOLLA_CONFIG_STRATEGY: COPY_ONCE, KOLLA_SERVICE_NAME: "{{ workload.name }}"}
    vars: {program: "{{ workload.name }}"}
    files:
      /var/lib/kolla/config_files/config.json: {template: "templates/{{ workload.name }}.json.j2", syntax: json}
      # Stand-ins for two programs that Kolla's real images contain.
      /usr/local/bin/kolla_start: {source: files/kolla_start, mode: "0755"}
      "/usr/local/bin/{{ program }}": {source: files/service, mode: "0755"}
  control:
    placement: {groups: [control]}
    ready: {log: started}
  nova:
    files:
      /var/lib/kolla/config_files/nova.conf:
        merge: # Kolla's order; later layers win
          - templates/nova.conf.j2
          - {path: config/global.conf, optional: true}
          - {path: config/nova.conf, optional: true}
          - {path: "config/nova/{{ workload.name }}.conf", optional: true}
          - {path: "config/nova/{{ inventory_hostname }}/nova.conf", optional: true}
          - {path: "config/nova/{{ inventory_hostname }}/{{ workload.name }}.conf", optional: true}
        mode: "0660"

containers:
  memcached:
    extends: [kolla, control]

  rabbitmq:
    extends: [kolla, control]
    vars: {program: rabbitmq-server}
    environment: {RABBITMQ_CLUSTER_COOKIE: "{{ rabbitmq_cluster_cookie }}"}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    files:
      /var/lib/kolla/config_files/advanced.config: {template: templates/advanced.config.j2}

  nova-bootstrap:
    extends: [kolla, nova]
    vars: {program: nova-manage}
    placement: {hosts: ["{{ groups.control[0] }}"]}
    job: on_change # a new image may bring a new schema

  nova-api:
    extends: [kolla, nova, control]
    depends_on:
      memcached: {}
      rabbitmq: {}
      nova-bootstrap: {required: false} # it runs on the first controller only

  nova-compute:
    extends: [kolla, nova]
    placement: {groups: [compute]}
    volumes: ["nova_compute:/var/lib/nova"]
    ready: {log: started}
    depends_on:
      rabbitmq: {required: false}
      nova-bootstrap: {required: false}
