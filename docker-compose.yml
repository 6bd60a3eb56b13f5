# Kafka, workers, Prometheus and Grafana on one machine. See docs/operations.md.
name: trackmatch

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local  # rotates, unlike the default

x-trackmatch: &trackmatch
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp, "/var/cache/trackmatch:uid=10001,gid=10001"]
  stop_grace_period: 1m
  volumes:
    - ./deploy/trackmatch.toml:/etc/trackmatch.toml:ro
  environment: &settings
    TRACKMATCH_BOOTSTRAP: kafka:19092
    TRACKMATCH_CONFIG: /etc/trackmatch.toml
    TRACKMATCH_METRICS_PORT: 9108
  healthcheck: &ready
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9108/readyz')"]
    interval: 10s
    timeout: 5s
    retries: 6
    start_period: 5m  # loading many queries and restoring tracks can take minutes
  depends_on:
    kafka:
      condition: service_healthy

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 1m
    # Given any setting, the image drops all of its own.
    environment:
      CLUSTER_ID: dHJhY2ttYXRjaC1rcmFmdA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 2m

  worker:
    <<: *trackmatch

  # Never scale this one: a second process would fence the first.
  arrivals:
    <<: *trackmatch
    profiles: [arrivals, demo]
    command: [arrivals]

  serve:
    <<: *trackmatch
    profiles: [serve]
    command: [serve, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *settings
      TRACKMATCH_TOKEN:  # from your shell or .env; it refuses to start without one
    healthcheck:
      <<: *ready
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]

  ingest:
    <<: *trackmatch
    profiles: [ingest]
    command: [ingest, --preset, "${FEED_PRESET:-gtfs-realtime}"]
    environment:
      <<: *settings
      # From your shell or .env.
      TRACKMATCH_FEED:
      TRACKMATCH_FEED_HEADERS:

  traffic:
    <<: *trackmatch
    profiles: [demo]
    command: [demo, --traffic-only]
    healthcheck: {disable: true}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./deploy/prometheus:/etc/prometheus:ro
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 1m

  grafana:
    <<: *service
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    # There is no account at all: whoever can reach the port may look, and nobody may edit.
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/operations.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"  # or it downloads several plugins at every start
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
    depends_on:
      prometheus:
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 2m

volumes:
  grafana:
  kafka:
  prometheus:
