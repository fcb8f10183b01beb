  # examples/web for Ansible, as the body of a play. Folders are mounted, as `copy` renames its files into place.
  vars:
    app_image: shop:1
    app_env: {PGHOST: shop-db, PGUSER: shop, PGPASSWORD: change-me}
    app: {name: shop-app, env: "{{ app_env }}", networks: [{name: shop}], restart_policy: unless-stopped}
  collections: [community.docker]

  tasks:
    - copy: {src: postgresql.conf, dest: "{{ playbook_dir }}/db/"}
      notify: reload db
      tags: db
    - copy: {src: nginx.conf, dest: "{{ playbook_dir }}/proxy/"}
      notify: reload proxy
      tags: proxy
    - copy: {src: tls/, dest: /etc/ssl/shop/, mode: preserve}
      notify: reload proxy
      tags: proxy

    - docker_network: {name: shop}
    - docker_container:
        name: shop-db
        image: postgres:17
        command: [postgres, --config-file=/etc/postgresql/postgresql.conf]
        command_handling: correct
        env: {POSTGRES_USER: shop, POSTGRES_PASSWORD: change-me}
        volumes: ["{{ playbook_dir }}/db:/etc/postgresql:ro", shop_data:/var/lib/postgresql/data]
        networks: [{name: shop}]
        restart_policy: unless-stopped
    - docker_container_exec: {container: shop-db, command: pg_isready --host=localhost --username=shop}
      register: db
      until: db.rc == 0
      retries: 60
      delay: 1

    - docker_container_info: {name: shop-app}
      register: old
      tags: app
    - when: not old.exists or old.container.Config.Image != app_image
      tags: app
      block:
        - docker_container:
            name: shop-migrate
            image: "{{ app_image }}"
            command: python migrate.py
            env: "{{ app_env }}"
            networks: [{name: shop}]
            detach: false
            cleanup: true
        - docker_container: "{{ app | combine({'image': app_image}) }}"
          register: new
          notify: reload proxy
        - command: >
            curl --fail --max-time 5 --retry 15 --retry-delay 1 --retry-max-time 15 --retry-all-errors
            http://{{ new.container.NetworkSettings.Networks.shop.IPAddress }}:8000/health
      rescue:
        - docker_container: "{{ app | combine({'image': old.container.Config.Image}) }}"
        - meta: flush_handlers
        - fail: {msg: The new app was rolled back}

    - docker_container:
        name: shop-proxy
        image: nginx:1.27
        ports: ["127.0.0.1:8443:443"]
        volumes: ["{{ playbook_dir }}/proxy:/etc/nginx:ro", /etc/ssl/shop:/tls:ro, "{{ playbook_dir }}/download:/download:ro"]
        networks: [{name: shop}]
        restart_policy: unless-stopped

  handlers:
    - name: reload proxy
      docker_container_exec: {container: shop-proxy, command: nginx -s reload}
    - name: reload db
      docker_container_exec: {container: shop-db, user: postgres, command: pg_ctl reload}
