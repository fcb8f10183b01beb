"os_compute_api:servers:create": "role:member"
