{{/* What the spec of every pod has. With the node's network, a pod needs no network plugin. */}}
{{- define "pulld.podSpec" -}}
hostNetwork: true
dnsPolicy: Default
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The spec of a pod that works on its node. It gets no token for the API server. */}}
{{- define "pulld.nodePodSpec" -}}
{{ include "pulld.podSpec" . }}
hostPID: true
automountServiceAccountToken: false
{{- end -}}

{{/* That pod's container, but for its arguments and resources. */}}
{{- define "pulld.nodeContainer" -}}
image: {{ include "pulld.image" . }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  privileged: true
env:
  - name: RELEASE
    value: {{ printf "%s/%s" .Release.Namespace .Release.Name | quote }}
  - name: POD
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
  - name: POD_UID
    valueFrom: {fieldRef: {fieldPath: metadata.uid}}
  - name: CHECK_INTERVAL
    value: {{ .Values.checkIntervalSeconds | int | quote }}
# There is no liveness probe: while pulld is down, the kubelet could not start the container again.
# A kubelet that restarts, as the installer's work makes it do, calls the pod ready until its first
# probe (kubernetes/kubernetes#135795). So each DaemonSet's minReadySeconds spans two periods or more.
readinessProbe:
  exec:
    command: [/usr/bin/pulld-installer, ready]
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3
{{- end -}}
