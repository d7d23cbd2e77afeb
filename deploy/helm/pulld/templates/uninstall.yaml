{{- /*
These exist only during `helm uninstall`. The DaemonSet takes pulld off each node once the installer
there has ended. The Job deletes the installers, and waits for the result, which Helm would not.
*/}}
{{- $name := printf "%s-uninstall" (include "pulld.name" .) }}
{{- $installers := list }}
{{- range append (.Values.nodeClasses | default list) (dict "name" "default") }}
{{- $installers = append $installers (printf "%s-%s" (include "pulld.name" $) .name) }}
{{- end }}
{{- $remover := include "pulld.releaseLabels" . | fromYaml }}
{{- $_ := set $remover "app.kubernetes.io/component" "remover" }}
{{- $job := include "pulld.releaseLabels" . | fromYaml }}
{{- $_ := set $job "app.kubernetes.io/component" "uninstall" }}

{{- define "pulld.hookMetadata" -}}
name: {{ include "pulld.name" . }}-uninstall
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "pulld.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "pulld.hookMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "pulld.hookMetadata" . | nindent 2 }}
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
  {{- include "pulld.hookMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "pulld.hookMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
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
      {{- with .Values.uninstall.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: {{- include "pulld.possibleNodes" . | nindent 18 }}
      containers:
        # It requests nothing, or it would preempt pods on busy nodes that never had pulld.
        - name: remover
          args: [remove]
          {{- include "pulld.nodeContainer" . | nindent 10 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "pulld.hookMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "2"
    helm.sh/hook-output-log-policy: hook-failed
spec:
  # The remover's restart of the kubelet can break off this pod's start. Only a verdict is final.
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [1]}
  # After a failure it stays for a day, with the names of the nodes in its log.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- merge (deepCopy $job) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "pulld.podSpec" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      # Any node will do that is alive, which the taints with NoExecute tell.
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: {{- include "pulld.possibleNodes" . | nindent 18 }}
      containers:
        - name: await-removal
          image: {{ include "pulld.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/usr/bin/pulld-await-removal]
          args: {{ concat (list (.Values.uninstall.timeoutSeconds | int | toString) $name) $installers | toJson }}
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
