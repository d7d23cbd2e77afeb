{{- /* Outside kube-system, GKE admits a pod of a system priority only under a quota that names it. */}}
{{- $priority := .Values.priorityClassName | default "" }}
{{- if and (contains "-gke" .Capabilities.KubeVersion.Version) (hasPrefix "system-" $priority) (ne .Release.Namespace "kube-system") }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "pulld.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pulld.labels" . | nindent 4 }}
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ toJson $priority }}]}
{{- end }}
