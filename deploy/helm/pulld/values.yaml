# docs/cluster.md in pulld's source explains these values.

image:
  # Required: where you pushed dist/pulld-installer-VERSION.oci.tar.
  repository: ""
  # Empty is the chart's appVersion.
  tag: ""
  # If set, as in sha256:..., it takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Those that the image was built for. Other nodes get no pod.
  architectures: [amd64, arm64]
imagePullSecrets: []

# Only nodes with these labels get an installer. Empty is all nodes.
nodeSelector: {}

# install: puts pulld on the nodes.
# check: changes nothing, and is ready where an installation could go ahead.
# remove: takes pulld off the nodes.
# A class's own action counts only while this one is install.
action: install

# pulld's configuration, with the keys of docs/configuration.md. For example:
#   observeOnly: true
#   prePullImages: ["registry.example.com/base/runtime:21"]
settings: {}

# The options of `pullctl setup`, each true or false. One that you leave out stays as the node has
# it. A change of the first two restarts containerd. On a new node they are:
#   tuneRuntime: false
#   fetchInParts: false
#   watchPods: true
setup: {}

# A node is in the first class whose labels it has, or else in the class "default". A class can
# have its own action, settings and setup, which go on top of those above. For example:
#   - name: gpu
#     nodeSelector: {nvidia.com/gpu.present: "true"}
#     settings: {maxParallelImagePulls: 4}
nodeClasses: []

rollout:
  # How many nodes of each class an upgrade works on at once, or a percentage. It stops when that
  # many are not ready.
  maxUnavailable: 1
  # How long a node has to be ready before the next one begins. The least is 10, as a kubelet that
  # restarts calls an unready pod ready for some seconds.
  minReadySeconds: 10

# How often each installer runs `pullctl doctor`.
checkIntervalSeconds: 30

uninstall:
  # Keep it below the --timeout of `helm uninstall`, which is 5m unless you set it.
  timeoutSeconds: 240
  # Where `helm uninstall` looks for pulld. Empty is all nodes, since pulld stays on a node that
  # has left nodeSelector.
  nodeSelector: {}

monitoring:
  # For the Prometheus operator. It opens pulld's metrics port, 10270, on each node's addresses.
  podMonitor:
    enabled: false
    # These have to match your Prometheus's podMonitorSelector.
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    # These have to match your Prometheus's ruleSelector.
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
    # Empty is the release's.
    namespace: ""

# For the installers. The Jobs of `helm uninstall` take only those that have a key.
tolerations:
  - operator: Exists
# On GKE, the chart adds the ResourceQuota that this class needs there.
priorityClassName: system-node-critical
resources:
  requests:
    cpu: 5m
    memory: 32Mi
podLabels: {}
podAnnotations: {}
