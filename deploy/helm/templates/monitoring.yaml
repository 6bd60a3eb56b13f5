{{- /* The chart's files/ folder links to the alerts and dashboards that Compose uses. */}}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "trackmatch.metadata" (dict "root" . "component" "metrics" "labels" $monitoring.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: prometheus-job
  selector:
    matchLabels: {{- include "trackmatch.labels" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $monitoring.serviceMonitor.interval }}}
{{- end }}
{{- if $monitoring.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "trackmatch.metadata" (dict "root" . "component" "alerts" "labels" $monitoring.rules.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "trackmatch.metadata" (dict "root" . "component" "dashboards" "labels" $monitoring.dashboards.labels) | nindent 2 }}
data:
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  trackmatch-{{ base $path }}: {{ $.Files.Get $path | toJson }}
  {{- end }}
{{- end }}
