# The built-in log: a controller on 127.0.0.1:9100, and n1 to n3 on 9101 to 9103. See docs/hosts.md.
#
#   FLOODMARK_STRATEGY  how followers truncate (default kip595)
#   FLOODMARK_BUILD     the Dockerfile's route: source (default) or local
#
# `floodmark run --hosts docker` makes its containers from this file too.
name: floodmark

x-node: &node
  build:
    context: .
    target: ${FLOODMARK_BUILD:-source}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, /floodmark, node, health, "127.0.0.1:9100"]
    interval: 2s
    timeout: 10s
    retries: 5
    start_period: 30s

x-replica: &replica
  <<: *node
  depends_on: [controller]

services:
  controller:
    <<: *node
    command: >-
      node controller --data /data --listen 0.0.0.0:9100
      --set strategy=${FLOODMARK_STRATEGY:-kip595} --set session-timeout=3s
    ports: ["127.0.0.1:9100:9100"]
    volumes: ["controller:/data"]

  n1:
    <<: *replica
    command: >-
      node replica --name n1 --data /data --listen 0.0.0.0:9100
      --peer controller=controller:9100 --peer n2=n2:9100 --peer n3=n3:9100
      --set strategy=${FLOODMARK_STRATEGY:-kip595} --set session-timeout=3s
    ports: ["127.0.0.1:9101:9100"]
    volumes: ["n1:/data"]

  n2:
    <<: *replica
    command: >-
      node replica --name n2 --data /data --listen 0.0.0.0:9100
      --peer controller=controller:9100 --peer n1=n1:9100 --peer n3=n3:9100
      --set strategy=${FLOODMARK_STRATEGY:-kip595} --set session-timeout=3s
    ports: ["127.0.0.1:9102:9100"]
    volumes: ["n2:/data"]

  n3:
    <<: *replica
    command: >-
      node replica --name n3 --data /data --listen 0.0.0.0:9100
      --peer controller=controller:9100 --peer n1=n1:9100 --peer n2=n2:9100
      --set strategy=${FLOODMARK_STRATEGY:-kip595} --set session-timeout=3s
    ports: ["127.0.0.1:9103:9100"]
    volumes: ["n3:/data"]

volumes:
  controller:
  n1:
  n2:
  n3:
