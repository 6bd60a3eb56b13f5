{{/*
The selector and pod template of one command. It takes:
  root, component   as trackmatch.metadata does
  values            the command's own section of the values
  args, env         for its container
  port              where it answers /healthz and /readyz
*/}}
{{- define "trackmatch.pods" -}}
{{- $all := .root.Values -}}
{{- $pod := deepCopy $all.pod -}}
{{- range $key, $value := .values.pod }}{{ $_ := set $pod $key $value }}{{ end -}}
selector:
  matchLabels: {{- include "trackmatch.componentLabels" . | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "trackmatch.componentLabels" . | nindent 6 }}
      {{- with $pod.labels }}{{ toYaml . | nindent 6 }}{{ end }}
    annotations:
      {{- /* Commands read their settings only at start, so a change must replace the pods. */}}
      checksum/settings: {{ toJson $all.settings | sha256sum | quote }}
      {{- with $pod.annotations }}{{ toYaml . | nindent 6 }}{{ end }}
  spec:
    serviceAccountName: {{ $all.serviceAccount.name | default (printf "%s-pods" (include "trackmatch.name" .root)) }}
    automountServiceAccountToken: false
    enableServiceLinks: false
    terminationGracePeriodSeconds: 60
    {{- range $key, $value := pick $pod "securityContext" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
    {{- if $value }}
    {{ $key }}: {{ toJson $value }}
    {{- end }}
    {{- end }}
    {{- with $all.image.pullSecrets }}
    imagePullSecrets: {{ toJson . }}
    {{- end }}
    topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "trackmatch.componentLabels" . | nindent 12 }}
    containers:
      - name: trackmatch
        {{- $repository := required "set image.repository to where you pushed the image" $all.image.repository }}
        image: {{ printf "%s:%s" $repository ($all.image.tag | default .root.Chart.AppVersion) | quote }}
        imagePullPolicy: {{ $all.image.pullPolicy }}
        args: {{ toStrings .args | toJson }}
        env:
          - {name: TRACKMATCH_CONFIG, value: /etc/trackmatch/settings.toml}
          - {name: TRACKMATCH_METRICS_HOST, value: 0.0.0.0}
          - {name: TRACKMATCH_METRICS_PORT, value: "9108"}
          {{- range $table, $entries := $all.secrets }}
          {{- range $name, $secret := $entries }}
          - name: {{ printf "TRACKMATCH_%s__%s" $table (replace "." "_" $name) | upper }}
            valueFrom: {secretKeyRef: {{ toJson $secret }}}
          {{- end }}
          {{- end }}
          {{- range concat (.env | default list) ($pod.env | default list) }}
          - {{ toJson . }}
          {{- end }}
        {{- with $pod.envFrom }}
        envFrom: {{ toJson . }}
        {{- end }}
        ports:
          - {name: http, containerPort: {{ .port }}}
        startupProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 300
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 5
        resources: {{ toJson $pod.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: settings, mountPath: /etc/trackmatch, readOnly: true}
          - {name: cache, mountPath: /var/cache/trackmatch}
          - {name: tmp, mountPath: /tmp}
          {{- range $pod.volumeMounts }}
          - {{ toJson . }}
          {{- end }}
    volumes:
      - {name: settings, configMap: {name: {{ include "trackmatch.name" .root }}-settings}}
      - {name: cache, emptyDir: {}}
      - {name: tmp, emptyDir: {}}
      {{- range $pod.volumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}

{{/* A headless Service by which Prometheus finds the pods, also those not ready. `job` names their Prometheus job. */}}
{{- define "trackmatch.metricsService" -}}
apiVersion: v1
kind: Service
metadata: {{- include "trackmatch.metadata" (merge (dict "labels" (dict "prometheus-job" .job)) .) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "trackmatch.componentLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9108, targetPort: http}
{{- end }}

{{- define "trackmatch.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "trackmatch.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ dig "maxUnavailable" 1 .values }}
  # Otherwise pods that wait for Kafka or the Schema Registry would block every node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "trackmatch.componentLabels" . | nindent 6 }}
{{- end }}
