  # What Kolla's container module makes of a service's entry.
  kolla:
    enabled: "{{ kolla_service | service_enabled_and_mapped_to_host }}"
    container_name: "{{ kolla_service.container_name }}"
    image: "{{ kolla_service.image }}"
    # Kolla adds libvirt's SASL user to each new container from outside. Here the container does so as it starts.
    command: >-
      {{ ['sh', '-ec', 'kolla_set_configs; login() { sed -n "s/^$1=//p" "$0"; };
      login password | saslpasswd2 -c -p -a libvirt "$(login authname)"; exec kolla_start', container_config_directory ~ '/auth.conf']
      if kolla_service.container_name == 'nova_libvirt' and libvirt_enable_sasl | default(false) | bool
      else kolla_service.command | default(omit, true) }}
    # Telegraf's two variables and Manila's `ipc` are only in their handlers.
    environment: >-
      {{ docker_common_options.environment | combine(
      {'TZ': ansible_facts.kolla_timezone} if ansible_facts.kolla_timezone is defined else {},
      {'HOST_PROC': '/rootfs/proc', 'HOST_SYS': '/rootfs/sys'} if kolla_service.container_name == 'telegraf' else {},
      kolla_service.environment | default({}, true),
      {'KOLLA_SERVICE_NAME': kolla_service.container_name | replace('_', '-')}) }}
    # `files` takes the place of the config folder's mount.
    volumes: >-
      {{ kolla_service.volumes | default([]) | select | unique
      | reject('search', ':' ~ container_config_directory | regex_escape ~ '/?(:|$)') | list }}
    tmpfs: "{{ kolla_service.tmpfs | default([], true) | select | list }}"
    network_mode: host
    privileged: "{{ kolla_service.privileged | default(false, true) | bool }}"
    pid: "{{ kolla_service.pid_mode | default(omit, true) }}"
    ipc: "{{ kolla_service.ipc_mode | default('host' if kolla_service.container_name == 'manila_share' else omit, true) }}"
    cgroup: "{{ kolla_service.cgroupns_mode | default(omit, true) }}"
    cap_add: "{{ kolla_service.cap_add | default(omit, true) }}"
    security_opt: "{{ kolla_service.security_opt | default(omit, true) }}"
    labels: "{{ kolla_service.labels | default(omit, true) }}"
    healthcheck: "{{ kolla_service.healthcheck | default(omit, true) }}"
    # For Podman, Kolla writes nofile as RLIMIT_NOFILE.
    ulimits: >-
      {{ dict(kolla_service.dimensions.ulimits | default({}) | map('lower') | map('replace', 'rlimit_', '')
      | zip((kolla_service.dimensions.ulimits | default({})).values())) }}
    mem_limit: "{{ kolla_service.dimensions.mem_limit | default(omit, true) }}"
    mem_reservation: "{{ kolla_service.dimensions.mem_reservation | default(omit, true) }}"
    memswap_limit: "{{ kolla_service.dimensions.memswap_limit | default(omit, true) }}"
    cpu_shares: "{{ kolla_service.dimensions.cpu_shares | default(omit, true) }}"
    cpuset: "{{ kolla_service.dimensions.cpuset_cpus | default(omit, true) }}"
    stop_grace_period: "{{ docker_common_options.graceful_timeout }}"
    ready:
      # Kolla's health checks first run after 30 seconds.
      timeout: 5m
      # nova-compute passes its check before it has loaded its driver.
      stable: "{{ '30s' if kolla_service.container_name == 'nova_compute' else omit }}"
    # A service's own output is only a trace of its start script.
    failure_logs:
      - "/var/log/kolla/{{ project_name }}/{{ workload.name }}.log"
      - "/var/log/kolla/{{ project_name }}/{{ workload.name }}-uwsgi.log"
