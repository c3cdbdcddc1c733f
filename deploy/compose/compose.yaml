# A server on simulated conditions, with Prometheus and Grafana, for trying them on one machine:
#
#   docker compose -f deploy/compose/compose.yaml --profile load up --build
#
# The dashboard is at http://127.0.0.1:3000. Without `--profile load` nothing sends events.
name: pixeltrack

x-pixeltrack: &pixeltrack
  image: pixeltrack:0.2.0
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["sample:/conditions:ro"]

services:
  simulate:
    <<: *pixeltrack
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    entrypoint: [pixeltrack-sim]
    command: [--output=/conditions, --events=100, --pileup=50, --seed=1]
    volumes: ["sample:/conditions"]

  server:
    <<: *pixeltrack
    # Its port is published on loopback only, so it does without TLS.
    command:
      - --data=/conditions
      - --listen=0.0.0.0:50051
      - --metrics=0.0.0.0:9464
      - --insecure
    ports: ["127.0.0.1:50051:50051"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:9465/readyz"]
      interval: 5s
      start_period: 60s
    stop_grace_period: 20s
    restart: on-failure
    depends_on:
      simulate: {condition: service_completed_successfully}

  load:
    <<: *pixeltrack
    profiles: [load]
    entrypoint: [pixeltrack-client]
    command: [replay, "--server=server:50051", --data=/conditions, --rate=50, --duration=3600]
    depends_on:
      server: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v2.53.0
    command: [--config.file=/etc/pixeltrack/compose/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/pixeltrack/compose/prometheus.yml:ro
      - ../alerts.yml:/etc/pixeltrack/alerts.yml:ro

  grafana:
    image: grafana/grafana:11.6.0
    # Anyone on this machine may look, and nobody can log in.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pixeltrack.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  sample:
