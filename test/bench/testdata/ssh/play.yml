# examples/web and the system workloads of examples/ssh, for Ansible. It has names, paths and a port of its own, so that
# it can share the hosts with refit. Folders are mounted, as `copy` renames its files into place.
- hosts: all
  collections: [community.docker]
  vars:
    shop:
      image: shop:1
      env: {PGHOST: play-db, PGUSER: shop, PGPASSWORD: change-me}

  tasks:
    - template: {src: templates/sshd.conf.j2, dest: /etc/ssh/sshd_config.d/51-play.conf, validate: sshd -t -f %s}
      notify: reload sshd
    - systemd: {name: ssh.service, state: started}
    - copy: {src: sysctl.conf, dest: /etc/sysctl.d/61-play.conf}
      notify: apply sysctl

    - copy: {src: postgresql.conf, dest: /etc/play/db/}
      notify: reload db
    - copy: {src: nginx.conf, dest: /etc/play/proxy/}
      notify: reload proxy
    - command:
        cmd: >
          docker run --rm --volume /etc/ssl/play:/tls nginx:1.27 openssl req -x509 -newkey rsa:2048 -noenc -days 365
          -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout /tls/privkey.pem -out /tls/fullchain.pem
        creates: /etc/ssl/play/privkey.pem

    - docker_network: {name: play}
    - docker_container:
        name: play-db
        image: postgres:17
        command: [postgres, --config-file=/etc/postgresql/postgresql.conf]
        command_handling: correct
        env: {POSTGRES_USER: shop, POSTGRES_PASSWORD: change-me}
        volumes: [/etc/play/db:/etc/postgresql:ro, play_data:/var/lib/postgresql/data]
        networks: [{name: play}]
        restart_policy: unless-stopped
      register: db
    - docker_container_exec: {container: play-db, command: pg_isready --host=localhost --username=shop}
      when: db is changed
      register: ready
      until: ready.rc == 0
      retries: 60
      delay: 1

    # The ended container stays, so the migration runs again only when it differs.
    - docker_container:
        name: play-migrate
        image: "{{ shop.image }}"
        command: python migrate.py
        env: "{{ shop.env }}"
        networks: [{name: play}]
        state: present
      register: migration
    - command: docker start --attach play-migrate
      when: migration is changed

    - docker_container:
        name: play-app
        image: "{{ shop.image }}"
        env: "{{ shop.env }}"
        networks: [{name: play, aliases: [shop-app]}]
        restart_policy: unless-stopped
      notify: reload proxy
    - docker_container:
        name: play-proxy
        image: nginx:1.27
        ports: ["127.0.0.1:8444:443"]
        volumes: [/etc/play/proxy:/etc/nginx:ro, /etc/ssl/play:/tls:ro]
        networks: [{name: play}]
        restart_policy: unless-stopped

  handlers:
    - name: reload sshd
      systemd: {name: ssh.service, state: reloaded}
    - name: apply sysctl
      command: sysctl --system
    - name: reload db
      command: docker exec --user postgres play-db pg_ctl reload
    - name: reload proxy
      command: docker exec play-proxy nginx -s reload
