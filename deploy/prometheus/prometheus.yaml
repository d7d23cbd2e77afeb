# Merge this into your Prometheus configuration. Each node needs metricsBindAddress: ":10270",
# and Prometheus needs the right to list and watch nodes.
rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: pulld
    kubernetes_sd_configs:
      - role: node
    relabel_configs:
      # The node's address, with pulld's port in place of the kubelet's.
      - source_labels: [__address__]
        regex: '(.+):\d+'
        replacement: '$1:10270'
        target_label: __address__
      # The dashboard compares nodes by this label. Name the Node label that tells yours apart.
      - source_labels: [__meta_kubernetes_node_label_node_kubernetes_io_instance_type]
        target_label: node_class
      # If only some nodes run pulld, label them and keep only those, or PulldDown fires for the rest:
      # - source_labels: [__meta_kubernetes_node_label_pulld]
      #   regex: enabled
      #   action: keep
