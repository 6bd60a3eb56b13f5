{{/* Short enough that an ingest's name or a StatefulSet's revision hash still fits in 63 characters. */}}
{{- define "trackmatch.name" -}}
{{- $name := contains "trackmatch" .Release.Name | ternary .Release.Name (printf "%s-trackmatch" .Release.Name) -}}
{{- $name | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "trackmatch.labels" -}}
app.kubernetes.io/name: trackmatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* This and the next take `root` and `component`. */}}
{{- define "trackmatch.componentLabels" -}}
{{ include "trackmatch.labels" .root }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "trackmatch.metadata" -}}
name: {{ include "trackmatch.name" .root }}-{{ .component }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "trackmatch.componentLabels" . | nindent 2 }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
