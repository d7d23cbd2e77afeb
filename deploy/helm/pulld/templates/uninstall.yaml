{{- /*
These exist only during `helm uninstall`, and Helm makes them in this order. A Job deletes the
installers. A DaemonSet takes pulld off each node. A second Job waits for that, which Helm would not.
The DaemonSet comes after the first Job, or it would take a node from an installer that only restarts.
*/}}
{{- $name := printf "%s-uninstall" (include "pulld.name" .) }}
{{- $installers := list }}
{{- range append (.Values.nodeClasses | default list) (dict "name" "default") }}
{{- $installers = append $installers (printf "%s-%s" (include "pulld.name" $) .name) }}
{{- end }}
{{- $remover := include "pulld.releaseLabels" . | fromYaml }}
{{- $_ := set $remover "app.kubernetes.io/component" "remover" }}

{{- /* Takes the chart's context, the end of the object's name, and its place in the order. */}}
{{- define "pulld.hookMetadata" -}}
name: {{ include "pulld.name" (first .) }}-{{ index . 1 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "pulld.labels" (first .) | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-weight: {{ last . | quote }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pulld.hookMetadata" (list . "uninstall" 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pulld.hookMetadata" (list . "uninstall" 0) | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: {{ append $installers $name | toJson }}
    verbs: [get, delete]
  # To name the nodes that are not done, and the cause.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "pulld.hookMetadata" (list . "uninstall" 0) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "pulld.hookMetadata" (list . "uninstall" 2) | nindent 2 }}
spec:
  minReadySeconds: 10
  selector:
    matchLabels: {{- toYaml $remover | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy $remover) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "pulld.nodePodSpec" . | nindent 6 }}
      # A node may have been tainted since it got pulld.
      tolerations:
        - operator: Exists
      {{- with .Values.uninstall.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: {{- include "pulld.possibleNodes" . | nindent 18 }}
      containers:
        # It has no priority, so that it preempts nothing, and no requests, so that it fits.
        - name: remover
          args: [remove]
          {{- include "pulld.nodeContainer" . | nindent 10 }}

{{- /*
A toleration without a key would let a Job onto a dead node, where it would never start. So the Jobs
take only named taints, and none of those by which Kubernetes tells of a node's condition.
*/}}
{{- $tolerations := list }}
{{- range list "node-role.kubernetes.io/control-plane" "CriticalAddonsOnly" }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
{{- end }}
{{- range .Values.tolerations }}
{{- if and .key (not (hasPrefix "node.kubernetes.io/" .key)) }}
{{- $tolerations = append $tolerations . }}
{{- end }}
{{- end }}
{{- $labels := include "pulld.releaseLabels" . | fromYaml }}
{{- $_ := set $labels "app.kubernetes.io/component" "uninstall" }}
{{- $timeout := .Values.uninstall.timeoutSeconds | int | toString }}
{{- range $job := list
      (dict "name" "stop" "weight" 1 "args" (prepend $installers "delete-installers"))
      (dict "name" "uninstall" "weight" 3 "args" (list "await-removal" $timeout $name)) }}
{{- with $ }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "pulld.hookMetadata" (list . $job.name $job.weight) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  # A restart of the kubelet can break off this pod's start. Only a verdict is final.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [1]}
  # After a failure it stays for a day, with the cause in its log.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- merge (deepCopy $labels) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "pulld.podSpec" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      tolerations: {{- toYaml $tolerations | nindent 8 }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: {{- include "pulld.possibleNodes" . | nindent 18 }}
          {{- with .Values.nodeSelector | default .Values.uninstall.nodeSelector }}
          # These nodes can pull the image, but there may be none of them left.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  {{- range $key, $value := . }}
                  - {{ dict "key" $key "operator" "In" "values" (list $value) | toJson }}
                  {{- end }}
          {{- end }}
      containers:
        - name: uninstall
          image: {{ include "pulld.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/bin/pulld-uninstall]
          args: {{ toJson $job.args }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}
{{- end }}
