# für alle
# replaced by pullctl setup: image-endpoint: unix:///run/containerd/containerd.sock
image-endpoint: unix:///run/pulld/pulld.sock  # added by pullctl setup
timeout: 5