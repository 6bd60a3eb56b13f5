{{- range $name, $feed := .Values.ingest }}
{{- if eq (empty $feed.source) (empty $feed.sourceSecret) }}
{{- fail (printf "give ingest.%s either a source or a sourceSecret" $name) }}
{{- end }}
{{- $env := list (dict "name" "TRACKMATCH_FEED" "value" $feed.source) }}
{{- with $feed.sourceSecret }}
{{- $env = list (dict "name" "TRACKMATCH_FEED" "valueFrom" (dict "secretKeyRef" .)) }}
{{- end }}
{{- with $feed.headersSecret }}
{{- $env = append $env (dict "name" "TRACKMATCH_FEED_HEADERS" "valueFrom" (dict "secretKeyRef" .)) }}
{{- end }}
{{- $ingest := dict "root" $ "component" (printf "ingest-%s" $name) "values" $feed "job" "trackmatch-ingest" }}
{{- $ingest = merge $ingest (dict "args" (prepend ($feed.args | default list) "ingest") "env" $env "port" 9108) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trackmatch.metadata" $ingest | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 1 $feed }}
  # Two processes that poll one URL would publish each fix twice.
  strategy: {type: Recreate}
  {{- include "trackmatch.pods" $ingest | nindent 2 }}
---
{{ include "trackmatch.metricsService" $ingest }}
{{- end }}
