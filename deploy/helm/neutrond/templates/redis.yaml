{{- if and .Values.redis.bundled (not .Values.redis.urlSecret) }}
{{- $name := printf "%s-redis" (include "neutrond.name" .) }}
{{- /* An upgrade keeps the password that the running pods have. */}}
{{- $password := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" "" | b64dec | default (randAlphaNum 32) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.redisSelector" . | nindent 4 }}
data:
  password: {{ b64enc $password }}
  url: {{ printf "redis://:%s@%s:6379" $password $name | b64enc }}
  redis.conf: {{ printf "requirepass %s\n" $password | b64enc }}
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
          args: [--save, "", --maxmemory, {{ quote .Values.redis.maxMemory }}, --maxmemory-policy, allkeys-lru]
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
# Whoever can write to Redis can replace any tenant's firmware.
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
