"""Prints the variables that keep Kolla's containers away from the machine's kernel and devices.

They are the roles' own defaults, less `privileged` and the binds of /dev, /sys, /run and /lib/modules.
/dev/shm stays, as the test gives its host a /dev of its own.
"""
import os
import re
import sys

import yaml

SHARED = re.compile(r"(^|['}])/(dev(?!/shm|-mode)|sys|run|lib/modules)\b")

overrides = {}
for role in "kolla_toolbox cron mariadb memcached rabbitmq keystone placement nova nova-cell".split():
    path = f"{os.environ['KOLLA_ANSIBLE']}/ansible/roles/{role}/defaults/main.yml"
    with open(path) as file:
        defaults = yaml.safe_load(file)
    for name, value in defaults.items():
        if name.endswith("_services") and isinstance(value, dict):
            for service in value.values():
                if service.pop("privileged", False):
                    overrides[name] = value
        if name.endswith("_default_volumes") and any(map(SHARED.search, value)):
            overrides[name] = [volume for volume in value if not SHARED.search(volume)]
yaml.safe_dump(overrides, sys.stdout, sort_keys=False, width=1000)
