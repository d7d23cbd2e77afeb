{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "pulld.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pulld.labelsWith" (list $ .labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "pulld.releaseLabels" $ | nindent 6 }}
      app.kubernetes.io/component: installer
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
      # The alerts and the dashboard expect these labels.
      relabelings:
        - {action: replace, targetLabel: job, replacement: pulld}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: replace, targetLabel: node_class, sourceLabels: [__meta_kubernetes_pod_label_pulld_node_class]}
        # pulld outlives the pod, so a new pod must not begin new series.
        - {action: labeldrop, regex: pod|container}
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "pulld.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pulld.labelsWith" (list $ .labels) | nindent 4 }}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pulld.name" $ }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{- include "pulld.labelsWith" (list $ .labels) | nindent 4 }}
data:
  pulld.json: | {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
