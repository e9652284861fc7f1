{{- if and .Values.redis.bundled (not .Values.redis.urlSecret) }}
{{- $name := printf "%s-redis" (include "neutrond.name" .) }}
{{- /* An upgrade keeps the password and the certificates that the running pods have. */}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name | dig "data" dict }}
{{- $password := get $kept "password" | b64dec | default (randAlphaNum 32) }}
{{- $tls := .Values.redis.bundledTls }}
{{- if and $tls (not (hasKey $kept "tls.key")) }}
{{- $authority := genCA (printf "%s-ca" $name) 3650 }}
{{- $own := genSignedCert $name nil (list $name "localhost") 3650 $authority }}
{{- $kept = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.redisSelector" . | nindent 4 }}
data:
  password: {{ b64enc $password }}
  url: {{ printf "%s://:%s@%s:6379" (empty $tls | ternary "redis" "rediss") $password $name | b64enc }}
  redis.conf: {{ printf "requirepass %s\n" $password | b64enc }}
  {{- if $tls }}
  {{- pick $kept "ca.crt" "tls.crt" "tls.key" | toYaml | nindent 2 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.redisSelector" . | nindent 4 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "neutrond.redisSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "neutrond.redisSelector" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      securityContext: {fsGroup: 65532}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          command: [redis-server, /etc/redis/redis.conf]
          args: [
            {{- if $tls }}
            --port, "0", --tls-port, "6379", --tls-auth-clients, "no",
            --tls-cert-file, /etc/redis/tls.crt, --tls-key-file, /etc/redis/tls.key,
            {{- end }}
            --save, "", --maxmemory, {{ quote .Values.redis.maxMemory }}, --maxmemory-policy, allkeys-lru]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources: {{ toJson .Values.redis.resources }}
          securityContext: {{- include "neutrond.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: password, mountPath: /etc/redis, readOnly: true}
      volumes:
        - {name: password, secret: {secretName: {{ $name }}, defaultMode: 0440}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.redisSelector" . | nindent 4 }}
spec:
  selector: {{- include "neutrond.redisSelector" . | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# Whoever can read Redis has every tenant's weights.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.redisSelector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "neutrond.redisSelector" . | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "neutrond.selector" . | nindent 14 }}
{{- end }}
