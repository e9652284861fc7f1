{{- $name := include "neutrond.name" . }}
{{- with .Values.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}
    {{- if .queuedJobs }}
    - type: Pods
      pods:
        metric: {name: neutrond_jobs_queued}
        target: {type: AverageValue, averageValue: {{ quote .queuedJobs }}}
    {{- end }}
  behavior:
    # Builds come in bursts, and a replica that goes takes its own cache with it.
    scaleDown: {stabilizationWindowSeconds: 900}
{{- end }}
{{- end }}
{{- if .Values.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "neutrond.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "neutrond.selector" . | nindent 6 }}
{{- end }}
