{{- $name := include "neutrond.name" . }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.monitoringLabels" . | nindent 4 }}
spec:
  # Gives job="neutrond", which the alerts and the dashboard select.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "neutrond.selector" . | nindent 6 }}
      app.kubernetes.io/component: replicas
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.monitoringLabels" . | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels:
    {{- include "neutrond.monitoringLabels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  neutrond.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
