{{- range $class := (include "pulld.classes" . | fromJson).classes }}
{{- $selector := include "pulld.releaseLabels" $ | fromYaml }}
{{- $_ := set $selector "app.kubernetes.io/component" "installer" }}
{{- $_ := set $selector "pulld/node-class" $class.name }}
{{- /*
The settings are part of the pod, so that they reach a node only when the rollout does. From a
ConfigMap, any old pod that restarted would get settings that had already failed elsewhere.
*/}}
{{- $annotations := deepCopy ($.Values.podAnnotations | default dict) }}
{{- range $name, $text := $class.files }}
{{- $_ := set $annotations (printf "pulld/%s" $name) $text }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "pulld.name" $ }}-{{ $class.name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pulld.labelsWith" (list $ $selector) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  minReadySeconds: {{ $.Values.rollout.minReadySeconds | int }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ $.Values.rollout.maxUnavailable | toJson }}
  template:
    metadata:
      labels: {{- merge (deepCopy $selector) ($.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{- toYaml $annotations | nindent 8 }}
    spec:
      {{- include "pulld.nodePodSpec" $ | nindent 6 }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      {{- with $.Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $.Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range $class.terms }}
              - matchExpressions:
                  {{- range . }}
                  - {{ toJson . }}
                  {{- end }}
              {{- end }}
      containers:
        - name: installer
          args: {{ prepend $class.options $class.action | toJson }}
          {{- include "pulld.nodeContainer" $ | nindent 10 }}
          {{- with $.Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if and $class.metricsPort (eq $class.action "install") }}
          # The pod has the node's address, so this is pulld's port.
          ports:
            - name: metrics
              containerPort: {{ $class.metricsPort }}
          {{- end }}
          volumeMounts:
            - name: settings
              mountPath: /etc/pulld-installer
              readOnly: true
      volumes:
        - name: settings
          downwardAPI:
            items:
              {{- range $name, $_ := $class.files }}
              - path: {{ $name }}
                fieldRef:
                  fieldPath: metadata.annotations['pulld/{{ $name }}']
              {{- end }}
{{- end }}
