site: www

vars:
  http_port: 8080
  greeting: Hello from refit

containers:
  web:
    image: nginx:1.27
    ports: ["127.0.0.1:{{ http_port }}:80"]
    files:
      /etc/nginx/nginx.conf:
        template: [config/nginx.conf, templates/nginx.conf.j2] # the first that exists
      /srv/www: {source: site}
    check: [nginx, -t]
    ready: {port: 80, path: /}
