# For the Prometheus operator. Each node needs metricsBindAddress: ":10270", and Prometheus needs
# the right to list and watch nodes.
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
metadata:
  name: pulld
  namespace: monitoring
  labels:
    # Must match your Prometheus's scrapeConfigSelector.
    release: kube-prometheus-stack
spec:
  kubernetesSDConfigs:
    - role: Node
  relabelings:
    # The node's address, with pulld's port in place of the kubelet's.
    - sourceLabels: [__address__]
      regex: '(.+):\d+'
      replacement: '$1:10270'
      targetLabel: __address__
    # The dashboard compares nodes by this label. Name the Node label that tells yours apart.
    - sourceLabels: [__meta_kubernetes_node_label_node_kubernetes_io_instance_type]
      targetLabel: node_class
    # The alerts and the dashboard expect this name.
    - replacement: pulld
      targetLabel: job
