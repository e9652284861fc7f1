{{- $name := include "neutrond.name" . }}
{{- $protocol := .Values.tls.secret | empty | ternary "kubernetes.io/h2c" "https" }}
# One address. Without a route or a mesh, it balances connections.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "neutrond.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $protocol }}}
---
# Resolves to every ready replica, and long-lived clients take them in turn, call by call.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-replicas
  labels:
    {{- include "neutrond.labels" . | nindent 4 }}
    app.kubernetes.io/component: replicas
spec:
  clusterIP: None
  selector: {{- include "neutrond.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $protocol }}}
    - {name: metrics, port: 9464, targetPort: metrics}
{{- if .Values.route.enabled }}
{{- if not .Values.route.parentRefs }}{{ fail "route.parentRefs must name a Gateway" }}{{ end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.labels" . | nindent 4 }}
spec:
  parentRefs: {{ toJson .Values.route.parentRefs }}
  hostnames: {{ toJson .Values.route.hostnames }}
  rules:
    - backendRefs: [{name: {{ $name }}, port: 50051}]
{{- end }}
