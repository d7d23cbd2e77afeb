{{/*
Takes the chart's context and a class. Gives, as JSON, the two files that the installer writes, and
what the chart has to know of them. pulld merges the files itself, as it does any drop-ins.
*/}}
{{- define "pulld.settings" -}}
{{- $root := first . -}}
{{- $shared := deepCopy ($root.Values.settings | default dict) -}}
{{- $own := deepCopy ((last .).settings | default dict) -}}

{{- $scraped := $root.Values.monitoring.podMonitor.enabled -}}
{{- if and $scraped (not (hasKey $shared "metricsBindAddress")) -}}
  {{- $_ := set $shared "metricsBindAddress" ":10270" -}}
{{- end -}}
{{- $port := "" -}}
{{- if $scraped -}}
  {{- $address := (ternary $own $shared (hasKey $own "metricsBindAddress")).metricsBindAddress -}}
  {{- if or (kindIs "invalid" $address) (regexMatch "^(127\\.|\\[::1\\])" (toString $address)) -}}
    {{- fail (printf "The class %s serves metrics only on loopback, where the PodMonitor cannot reach them. Leave metricsBindAddress out, or set it to \":10270\", or to \"\" for no metrics." (last .).name) -}}
  {{- end -}}
  {{- $port = regexFind "[0-9]+$" $address -}}
{{- end -}}

{{- /* A rule that refused the installer's image could never be taken back by an upgrade. */ -}}
{{- $namespace := $root.Release.Namespace -}}
{{- $exempted := list -}}
{{- range $rule := concat ($shared.imagePolicy | default list) ($own.imagePolicy | default list) -}}
  {{- /* A second rule of a name inherits the list that it leaves out. */ -}}
  {{- $inherits := and (has $rule.name $exempted) (not (hasKey $rule "exceptNamespaces")) -}}
  {{- $exceptions := $rule.exceptNamespaces | default list -}}
  {{- if not (or $inherits (has $namespace $exceptions)) -}}
    {{- if has $namespace (list "default" "kube-system") -}}
      {{- fail (printf "imagePolicy: the rule %s must not apply to the installer's namespace, and %s has other pods too. Install the chart into a namespace of its own, or add %s to the rule's exceptNamespaces." $rule.name $namespace $namespace) -}}
    {{- end -}}
    {{- $_ := set $rule "exceptNamespaces" (append $exceptions $namespace) -}}
  {{- end -}}
  {{- $exempted = append $exempted $rule.name -}}
{{- end -}}

{{- $files := dict -}}
{{- range $name, $keys := dict "50-chart.yaml" $shared "51-chart-class.yaml" $own -}}
  {{- $_ := set $keys "apiVersion" ($keys.apiVersion | default "pulld.config/v1") -}}
  {{- $_ := set $keys "kind" ($keys.kind | default "PulldConfiguration") -}}
  {{- $_ := set $files $name (printf "# Written by pulld's Helm chart, which overwrites any edit.\n%s\n" (toYaml $keys)) -}}
{{- end -}}
{{- $observes := (ternary $own $shared (hasKey $own "observeOnly")).observeOnly -}}
{{- dict "files" $files "observes" (not (not $observes)) "metricsPort" $port | toJson -}}
{{- end -}}
