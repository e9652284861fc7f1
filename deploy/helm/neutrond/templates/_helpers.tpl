{{/* Short enough for the longest suffix. */}}
{{- define "neutrond.name" -}}
{{- contains "neutrond" .Release.Name | ternary .Release.Name (printf "%s-neutrond" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "neutrond.selector" -}}
app.kubernetes.io/name: neutrond
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "neutrond.redisSelector" -}}
app.kubernetes.io/name: neutrond-redis
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "neutrond.labels" -}}
{{ include "neutrond.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "neutrond.monitoringLabels" -}}
{{ include "neutrond.labels" . }}
{{- with .Values.monitoring.labels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The "restricted" Pod Security Standard, and a read-only root. */}}
{{- define "neutrond.securityContext" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
readOnlyRootFilesystem: true
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The Secret with the authority of a Redis that has TLS, or nothing. */}}
{{- define "neutrond.redisTlsSecret" -}}
{{- if .Values.redis.urlSecret }}
{{- .Values.redis.tlsSecret | default "" }}
{{- else if and .Values.redis.bundled .Values.redis.bundledTls }}
{{- include "neutrond.name" . }}-redis
{{- end }}
{{- end }}

{{/* The configuration file. JSON's strings, numbers and lists are also TOML's. */}}
{{- define "neutrond.configuration" -}}
{{- if not (or .Values.auth.tokensSecret .Values.tls.requireClientCertificates .Values.auth.insecure) }}
{{- fail "say who may call: set auth.tokensSecret, tls.requireClientCertificates or auth.insecure" }}
{{- end }}
{{- if and .Values.tls.requireClientCertificates (not .Values.tls.secret) }}
{{- fail "tls.requireClientCertificates needs tls.secret" }}
{{- end }}
{{- if and .Values.redis.tlsSecret (not .Values.redis.urlSecret) }}
{{- fail "redis.tlsSecret needs redis.urlSecret" }}
{{- end }}
{{- if and .Values.redis.clientCertificate (not .Values.redis.tlsSecret) }}
{{- fail "redis.clientCertificate needs redis.tlsSecret" }}
{{- end -}}
format = 1
drain-timeout = {{ int .Values.drainSeconds }}
insecure = {{ .Values.auth.insecure }}
{{- if .Values.auth.tokensSecret }}
tokens = "../tokens/tokens.toml"
{{- end }}
{{- if .Values.tls.secret }}
tls-cert = "../tls/tls.crt"
tls-key = "../tls/tls.key"
{{- end }}
{{- if .Values.tls.requireClientCertificates }}
tls-client-ca = "../tls/ca.crt"
{{- end }}
{{- if or .Values.redis.urlSecret .Values.redis.bundled }}
redis-signing-key = "../signing/signing-key"
{{- end }}
{{- if include "neutrond.redisTlsSecret" . }}
redis-tls-ca = "../redis-tls/ca.crt"
{{- end }}
{{- if .Values.redis.clientCertificate }}
redis-tls-cert = "../redis-tls/tls.crt"
redis-tls-key = "../redis-tls/tls.key"
{{- end }}
{{- $ours := list "format" "listen" "http" "cache-dir" "redis" "drain-timeout" "insecure" "tokens" "tls-cert" "tls-key" "tls-client-ca" "redis-signing-key" "redis-tls-ca" "redis-tls-cert" "redis-tls-key" }}
{{- range $key, $value := .Values.settings }}
{{- if has $key $ours }}
{{- fail (printf "settings.%s follows from the chart's other values; remove it" $key) }}
{{- end }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
