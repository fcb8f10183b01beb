# Two plain processes, which need no container engine and no root. This directory starts out broken:
# nova-compute exits when it reads `virt_type = kvm`. Deploy it, watch it crash-loop, and then fix it:
#
#   mkdir -p config/nova
#   printf '[libvirt]\nvirt_type = qemu\n' > config/nova/nova-compute.conf
#   refit plan && refit deploy
site: embedded
vars_files: [globals.yml]

presets:
  nova:
    # A process starts in a folder that holds its files.
    command: [sh, nova, "{{ workload.name }}", nova.conf]
    files:
      nova: {source: files/nova}
      nova.conf:
        merge:
          - templates/nova.conf.j2
          - {path: config/global.conf, optional: true}
          - {path: "config/nova/{{ workload.name }}.conf", optional: true}

processes:
  nova-compute: {extends: nova}
  nova-scheduler: {extends: nova}
