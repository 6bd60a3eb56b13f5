{{- $_ := required "set settings.bootstrap to your Kafka brokers" .Values.settings.bootstrap }}
{{- if regexMatch "://[^/]*@" (.Values.settings.schema_registry | default "") }}
{{- fail "settings.schema_registry would put a login in a ConfigMap: name its Secret under secrets.schema_registry_config" }}
{{- end }}
{{- range $table := keys .Values.secrets }}
{{- range $name, $_ := get $.Values.settings $table | default dict }}
{{- if regexMatch "(password|passphrase|secret|token|user\\.info|key\\.pem)$" $name }}
{{- fail (printf "settings.%s would put %s in a ConfigMap: name its Secret under secrets.%s" $table $name $table) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "trackmatch.metadata" (dict "root" . "component" "settings") | nindent 2 }}
data:
  settings.toml: | {{- toToml .Values.settings | nindent 4 }}
