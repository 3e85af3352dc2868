# What the services of both networks extend.

x-confined: &confined
  # Containers' names still resolve, but no question about another name is passed on.
  dns: 127.0.0.1
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  engine: &engine
    <<: *confined
    image: instep-test-engine
    pull_policy: never
    init: true

  # One service of a network builds the image for all.
  building-engine:
    <<: *engine
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: member
      args: [RUST_IMAGE, DEBIAN_IMAGE, CARGO_PROFILE]

  node: &node
    <<: *engine
    image: instep-test-node

  building-node:
    <<: *node
    build:
      context: ..
      dockerfile: docker/node.Dockerfile
      args: [PYTHON_IMAGE]

  prometheus:
    <<: *confined
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:${PROMETHEUS_PORT-9090}:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards:/etc/instep/dashboards:ro

  grafana:
    <<: *confined
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    ports: ["127.0.0.1:${GRAFANA_PORT-3000}:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/instep/dashboards/overview.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/instep.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/instep.yml:ro
      - ../dashboards/grafana:/etc/instep/dashboards:ro
