{{- $name := include "neutrond.name" . }}
{{- $configuration := include "neutrond.configuration" . }}
{{- $hasRedis := or .Values.redis.urlSecret .Values.redis.bundled }}
{{- $redisTls := include "neutrond.redisTlsSecret" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.labels" . | nindent 4 }}
data:
  neutrond.toml: | {{- $configuration | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "neutrond.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "neutrond.labels" . | nindent 8 }}
      annotations:
        checksum/configuration: {{ sha256sum $configuration | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      # They would be variables that start with NEUTROND_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 15 }}
      securityContext: {fsGroup: 65532}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "neutrond.selector" . | nindent 14 }}
      containers:
        - name: neutrond
          image: "{{ required "set image.repository to your image of neutrond" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [neutrond, --config, /etc/neutrond/settings/neutrond.toml]
          {{- if $hasRedis }}
          env:
            - name: NEUTROND_REDIS
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.redis.urlSecret | default (printf "%s-redis" $name) | quote }}
                  key: url
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          {{- /* The kubelet's gRPC probe speaks no TLS. /readyz gives the same answer. */}}
          {{- $ready := .Values.tls.secret | empty | ternary "grpc: {port: 50051}" "httpGet: {port: metrics, path: /readyz}" }}
          startupProbe:
            {{ $ready }}
            periodSeconds: 1
            failureThreshold: 180
          readinessProbe:
            {{ $ready }}
            periodSeconds: 5
            timeoutSeconds: 5
          # Unlike gRPC's health service, /healthz stays well while the daemon drains.
          livenessProbe:
            httpGet: {port: metrics, path: /healthz}
            timeoutSeconds: 5
          lifecycle:
            # New calls arrive until the endpoint's removal has spread.
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "neutrond.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/neutrond}
            - {name: tmp, mountPath: /tmp}
            - {name: settings, mountPath: /etc/neutrond/settings, readOnly: true}
            {{- if .Values.auth.tokensSecret }}
            - {name: tokens, mountPath: /etc/neutrond/tokens, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/neutrond/tls, readOnly: true}
            {{- end }}
            {{- if $hasRedis }}
            - {name: signing, mountPath: /etc/neutrond/signing, readOnly: true}
            {{- end }}
            {{- if $redisTls }}
            - {name: redis-tls, mountPath: /etc/neutrond/redis-tls, readOnly: true}
            {{- end }}
      volumes:
        {{- /* Helm merges maps, so another source arrives beside the default one. */}}
        - {{ omit .Values.cacheVolume "emptyDir" | default .Values.cacheVolume | merge (dict "name" "cache") | toJson }}
        - {name: tmp, emptyDir: {}}
        - {name: settings, configMap: {name: {{ $name }}}}
        {{- with .Values.auth.tokensSecret }}
        - {name: tokens, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- with .Values.tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
        {{- if $hasRedis }}
        - name: signing
          secret:
            secretName: {{ .Values.redis.signingKeySecret | default (printf "%s-signing" $name) | quote }}
            defaultMode: 0440
        {{- end }}
        {{- with $redisTls }}
        - name: redis-tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
            {{- if not $.Values.redis.clientCertificate }}
            items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
        {{- end }}
