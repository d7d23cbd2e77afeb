# für alle
image-endpoint: unix:///run/containerd/containerd.sock
timeout: 5