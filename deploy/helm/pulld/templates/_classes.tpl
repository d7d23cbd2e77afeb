{{/*
Every node class as JSON, under "classes", with "default" last. Each has its name, its action, the
terms of its node affinity, the options for setup, its two files of settings and its metrics port.
*/}}
{{- define "pulld.classes" -}}
{{- $classes := list -}}
{{- $earlier := list -}}
{{- $names := list "default" "uninstall" -}}
{{- range .Values.nodeClasses -}}
  {{- if has .name $names -}}
    {{- fail (printf "nodeClasses: the name %q is taken. Each class needs its own, other than default and uninstall." .name) -}}
  {{- end -}}
  {{- $names = append $names .name -}}
{{- end -}}
{{- range $class := append (.Values.nodeClasses | default list) (dict "name" "default" "nodeSelector" dict) -}}
  {{- $settings := include "pulld.settings" (list $ $class) | fromJson -}}
  {{- $setup := deepCopy ($.Values.setup | default dict) -}}
  {{- range $key, $value := $class.setup }}{{ $_ := set $setup $key $value }}{{ end -}}
  {{- $options := list (ternary "--mode=observe" "--mode=auto" $settings.observes) -}}
  {{- range $key := keys $setup | sortAlpha -}}
    {{- $options = append $options (print (ternary "--" "--no-" (get $setup $key)) (kebabcase $key)) -}}
  {{- end -}}
  {{- /* A check or a removal that is meant for the whole cluster holds for every class. */ -}}
  {{- $action := ternary ($class.action | default "install") $.Values.action (eq $.Values.action "install") -}}
  {{- $classes = append $classes (dict
        "name" $class.name
        "action" $action
        "terms" (include "pulld.nodeTerms" (list $class $ $earlier) | fromJsonArray)
        "options" $options
        "files" $settings.files
        "metricsPort" $settings.metricsPort) -}}
  {{- $earlier = append $earlier $class -}}
{{- end -}}
{{- dict "classes" $classes | toJson -}}
{{- end -}}

{{/* The nodes that can run the image in a privileged pod, and have a host to install on. */}}
{{- define "pulld.possibleNodes" -}}
- {key: kubernetes.io/os, operator: In, values: [linux]}
- {key: kubernetes.io/arch, operator: In, values: {{ toJson .Values.image.architectures }}}
- {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate, auto]}
- {key: type, operator: NotIn, values: [virtual-kubelet]}
{{- end -}}

{{/*
Takes a class, the chart's context and the earlier classes. Gives the terms that match the nodes of
that class and of no earlier one. A node is outside an earlier class if it lacks any one of its
labels. Terms are alternatives, so each earlier class multiplies them by the number of its labels.
*/}}
{{- define "pulld.nodeTerms" -}}
{{- $class := first . -}}
{{- $own := include "pulld.possibleNodes" (index . 1) | fromYamlArray -}}
{{- range $key, $value := $class.nodeSelector -}}
  {{- $own = append $own (dict "key" $key "operator" "In" "values" (list $value)) -}}
{{- end -}}
{{- $terms := list $own -}}
{{- range $other := last . -}}
  {{- $overlaps := true -}}
  {{- $lacks := list -}}
  {{- range $key, $value := $other.nodeSelector -}}
    {{- if not (hasKey $class.nodeSelector $key) -}}
      {{- $lacks = append $lacks (dict "key" $key "operator" "NotIn" "values" (list $value)) -}}
    {{- else if ne $value (get $class.nodeSelector $key) -}}
      {{- $overlaps = false -}}
    {{- end -}}
  {{- end -}}
  {{- if $overlaps -}}
    {{- if not $lacks -}}
      {{- fail (printf "nodeClasses: %s can have no node, since %s comes first and takes them all. Put the narrower class first." $class.name $other.name) -}}
    {{- end -}}
    {{- $longer := list -}}
    {{- range $term := $terms -}}
      {{- $excludes := false -}}
      {{- range $lacks }}{{ $excludes = or $excludes (has . $term) }}{{ end -}}
      {{- if $excludes -}}
        {{- $longer = append $longer $term -}}
      {{- else -}}
        {{- range $lacks }}{{ $longer = append $longer (append $term .) }}{{ end -}}
      {{- end -}}
    {{- end -}}
    {{- $terms = $longer -}}
    {{- if gt (len $terms) 64 -}}
      {{- fail (printf "nodeClasses: keeping %s apart from the classes before it takes over 64 terms of node affinity. Select the classes by fewer labels." $class.name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $terms -}}
{{- end -}}
