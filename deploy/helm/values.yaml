# See docs/kubernetes.md.

image:
  repository: ""  # required: where you pushed the image that deploy/Dockerfile builds
  tag: ""  # by default, the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Any setting of docs/settings.md, for all commands. They go into a ConfigMap, so give no secrets here.
settings:
  bootstrap: ""  # required

# Client settings that come from Secrets, as in
#   kafka:
#     sasl.password: {name: kafka-login, key: password}
secrets:
  kafka: {}
  schema_registry_config: {}

# What all pods get. Each command below may replace any of these keys under a `pod` of its own.
pod:
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  annotations: {}
  labels: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}

serviceAccount:
  name: ""  # an existing one to use; by default the chart makes one
  annotations: {}

worker:
  replicas: 2
  maxUnavailable: 1  # how many a node drain may stop at once
  pod:
    resources:
      requests: {cpu: "1", memory: 1Gi}

# `trackmatch arrivals`. It always has one replica.
arrivals:
  enabled: false
  args: []  # such as [--queries, /gtfs/feed.zip], with a volume under `pod`
  pod: {}

# `trackmatch serve`
serve:
  enabled: false
  replicas: 1
  tokenSecret: {name: "", key: token}  # required
  publicFeeds: false
  serviceType: ClusterIP
  pod: {}

# One `trackmatch ingest` for each entry, as in
#   buses:
#     source: https://example.org/vehicle-positions.pb  # or a topic, or sourceSecret: {name: feed, key: url}
#     args: [--preset, gtfs-realtime]
#     headersSecret: {name: feed, key: headers}
#     replicas: 1  # more only for a topic
ingest: {}

monitoring:
  # These two need the Prometheus Operator. `labels` are those by which it selects them.
  serviceMonitor: {enabled: false, interval: 10s, labels: {}}
  rules: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}
