{{/* The start of every object's name. */}}
{{- define "pulld.name" -}}
{{- $name := ternary .Release.Name (printf "%s-pulld" .Release.Name) (contains "pulld" .Release.Name) -}}
{{- $name | trunc 53 | trimSuffix "-" | trimSuffix "." -}}
{{- end -}}

{{/* What every pod of the release is labelled with. It has no version, which would roll the pods. */}}
{{- define "pulld.releaseLabels" -}}
app.kubernetes.io/name: pulld
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "pulld.labels" -}}
{{ include "pulld.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes a list of the chart's context and the user's labels. */}}
{{- define "pulld.labelsWith" -}}
{{- merge (deepCopy (last . | default dict)) (include "pulld.labels" (first .) | fromYaml) | toYaml -}}
{{- end -}}

{{- define "pulld.image" -}}
{{- with .Values.image -}}
{{- $repository := required "image.repository is not set. Push dist/pulld-installer-VERSION.oci.tar to a registry of yours, and name it with --set image.repository=REGISTRY/pulld-installer." .repository -}}
{{- if not (regexMatch "^([^/]*[.:][^/]*|localhost)/[a-z0-9._/-]+$" $repository) -}}
{{- fail (printf "image.repository is %q. Write it as REGISTRY/PATH, with the registry's host and without a tag, which goes into image.tag." $repository) -}}
{{- end -}}
{{- if .digest -}}
{{- printf "%s@%s" $repository .digest | quote -}}
{{- else -}}
{{- printf "%s:%s" $repository (.tag | default $.Chart.AppVersion) | quote -}}
{{- end -}}
{{- end -}}
{{- end -}}
