{{- if and (or .Values.redis.urlSecret .Values.redis.bundled) (not .Values.redis.signingKeySecret) }}
{{- $name := printf "%s-signing" (include "neutrond.name" .) }}
{{- /* An upgrade keeps the key. It has a Secret of its own, because Redis's pod must never see it. */}}
{{- $key := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "signing-key" "" | default (randAlphaNum 64 | b64enc) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.labels" . | nindent 4 }}
data:
  signing-key: {{ $key }}
{{- end }}
