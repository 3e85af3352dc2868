# Three real servers that all peer with each other, each with its engine. Each starts with 30 identities, and shares
# 10 of them with the next. The newcomer d, a peer of a, is not started with the others.
#
#     docker compose -f docker/nodes/compose.yml up --build

services:
  node-a:
    extends: {file: ../common.yml, service: building-node}
    environment: {NAME: a, PEERS: b c, NEWCOMERS: d}
    networks: {peers: {aliases: [peer-a]}, inside: {}}
    volumes: ["node-a:/var/lib/unseenet", "keys:/keys"]

  engine-a:
    extends: {file: ../common.yml, service: building-engine}
    environment: {NAME: a, PEERS: b c, NEWCOMERS: d, HOME_NODE: node-a, SEED: --first 0 --identities 30}
    networks: [peers, inside]
    volumes: ["engine-a:/var/lib/instep", "node-a:/var/lib/unseenet:ro", "keys:/keys"]

  node-b:
    extends: {file: ../common.yml, service: node}
    depends_on: [node-a]
    environment: {NAME: b, PEERS: a c}
    networks: {peers: {aliases: [peer-b]}, inside: {}}
    volumes: ["node-b:/var/lib/unseenet", "keys:/keys"]

  engine-b:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    environment: {NAME: b, PEERS: a c, HOME_NODE: node-b, SEED: --first 20 --identities 30}
    networks: [peers, inside]
    volumes: ["engine-b:/var/lib/instep", "node-b:/var/lib/unseenet:ro", "keys:/keys"]

  node-c:
    extends: {file: ../common.yml, service: node}
    depends_on: [node-a]
    environment: {NAME: c, PEERS: a b}
    networks: {peers: {aliases: [peer-c]}, inside: {}}
    volumes: ["node-c:/var/lib/unseenet", "keys:/keys"]

  engine-c:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    environment: {NAME: c, PEERS: a b, HOME_NODE: node-c, SEED: --first 40 --identities 30}
    networks: [peers, inside]
    volumes: ["engine-c:/var/lib/instep", "node-c:/var/lib/unseenet:ro", "keys:/keys"]

  node-d:
    extends: {file: ../common.yml, service: node}
    depends_on: [node-a]
    profiles: [newcomer]
    environment: {NAME: d, PEERS: a}
    networks: {peers: {aliases: [peer-d]}, inside: {}}
    volumes: ["node-d:/var/lib/unseenet", "keys:/keys"]

  engine-d:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    profiles: [newcomer]
    environment: {NAME: d, PEERS: a, HOME_NODE: node-d}
    networks: [peers, inside]
    volumes: ["engine-d:/var/lib/instep", "node-d:/var/lib/unseenet:ro", "keys:/keys"]

  prometheus:
    extends: {file: ../common.yml, service: prometheus}
    networks: [inside, outside]
    volumes: ["./targets.yml:/etc/prometheus/targets.yml:ro"]

  grafana:
    extends: {file: ../common.yml, service: grafana}
    networks: [outside]

networks:
  # Only here does a name peer-X resolve, so taking a member off it cuts its links and nothing else.
  peers: {internal: true}
  # Scraping, and the traffic between a server and its engine.
  inside: {internal: true}
  # Docker publishes no ports of an internal network.
  outside: {}

volumes:
  keys:
  node-a:
  engine-a:
  node-b:
  engine-b:
  node-c:
  engine-c:
  node-d:
  engine-d:
