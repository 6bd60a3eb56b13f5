{{- if .Values.serve.enabled }}
{{- $values := .Values.serve }}
{{- $_ := required "set serve.tokenSecret.name to a Secret that holds the API's token" $values.tokenSecret.name }}
{{- $token := dict "name" "TRACKMATCH_TOKEN" "valueFrom" (dict "secretKeyRef" $values.tokenSecret) }}
{{- $args := list "serve" "--host" "0.0.0.0" "--port" "8080" ($values.publicFeeds | ternary "--public-feeds" "") }}
{{- $serve := dict "root" . "component" "serve" "values" $values "args" (compact $args) "env" (list $token) "port" 8080 }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "trackmatch.metadata" $serve | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  {{- include "trackmatch.pods" $serve | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "trackmatch.metadata" $serve | nindent 2 }}
spec:
  type: {{ $values.serviceType }}
  selector: {{- include "trackmatch.componentLabels" $serve | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
{{ include "trackmatch.disruptionBudget" $serve }}
{{- end }}
