{{- $name := dict "name" "TRACKMATCH_WORKER_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name")) }}
{{- $worker := dict "root" . "component" "worker" "values" .Values.worker "job" "trackmatch" }}
{{- $worker = merge $worker (dict "args" (list "run") "env" (list $name) "port" 9108) }}
# A StatefulSet only for its stable pod names: a worker that comes back under its name resumes at once.
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "trackmatch.metadata" $worker | nindent 2 }}
spec:
  serviceName: {{ include "trackmatch.name" . }}-worker
  replicas: {{ .Values.worker.replicas }}
  podManagementPolicy: Parallel
  {{- include "trackmatch.pods" $worker | nindent 2 }}
---
{{ include "trackmatch.metricsService" $worker }}
---
{{ include "trackmatch.disruptionBudget" $worker }}
