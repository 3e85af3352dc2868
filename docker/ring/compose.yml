# Five engines with embedded stores, in a ring with one chord. Each starts with 30 identities, and shares 10 of them
# with the next. The newcomer f is not started with the others.
#
#     docker compose -f docker/ring/compose.yml up --build
#
#     e --- a --- f
#     |     | \
#     |     |  b
#     |     | /
#     d --- c

services:
  engine-a:
    extends: {file: ../common.yml, service: building-engine}
    environment: {NAME: a, PEERS: b c e, NEWCOMERS: f, SEED: --first 0 --identities 30}
    networks: {peers: {aliases: [peer-a]}, inside: {}}
    volumes: ["engine-a:/var/lib/instep", "keys:/keys"]

  engine-b:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    environment: {NAME: b, PEERS: a c, SEED: --first 20 --identities 30}
    networks: {peers: {aliases: [peer-b]}, inside: {}}
    volumes: ["engine-b:/var/lib/instep", "keys:/keys"]

  engine-c:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    environment: {NAME: c, PEERS: a b d, SEED: --first 40 --identities 30}
    networks: {peers: {aliases: [peer-c]}, inside: {}}
    volumes: ["engine-c:/var/lib/instep", "keys:/keys"]

  engine-d:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    environment: {NAME: d, PEERS: c e, SEED: --first 60 --identities 30}
    networks: {peers: {aliases: [peer-d]}, inside: {}}
    volumes: ["engine-d:/var/lib/instep", "keys:/keys"]

  engine-e:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    environment: {NAME: e, PEERS: a d, SEED: --first 80 --identities 30}
    networks: {peers: {aliases: [peer-e]}, inside: {}}
    volumes: ["engine-e:/var/lib/instep", "keys:/keys"]

  engine-f:
    extends: {file: ../common.yml, service: engine}
    depends_on: [engine-a]
    profiles: [newcomer]
    environment: {NAME: f, PEERS: a}
    networks: {peers: {aliases: [peer-f]}, inside: {}}
    volumes: ["engine-f:/var/lib/instep", "keys:/keys"]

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
  # Scraping.
  inside: {internal: true}
  # Docker publishes no ports of an internal network.
  outside: {}

volumes:
  keys:
  engine-a:
  engine-b:
  engine-c:
  engine-d:
  engine-e:
  engine-f:
