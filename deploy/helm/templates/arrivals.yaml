{{- if .Values.arrivals.enabled }}
{{- $arrivals := dict "root" . "component" "arrivals" "values" .Values.arrivals "job" "trackmatch-arrivals" }}
{{- $arrivals = merge $arrivals (dict "args" (prepend .Values.arrivals.args "arrivals") "port" 9108) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trackmatch.metadata" $arrivals | nindent 2 }}
spec:
  # One process sees the whole fleet, and a second one would fence the first.
  replicas: 1
  strategy: {type: Recreate}
  {{- include "trackmatch.pods" $arrivals | nindent 2 }}
---
{{ include "trackmatch.metricsService" $arrivals }}
{{- end }}
