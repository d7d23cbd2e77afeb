# Written by `pullctl setup`, and removed by `pullctl setup --undo`.
kubelet-arg+:
  - "image-service-endpoint=unix:///run/pulld/pulld.sock"
  - "serialize-image-pulls=false"
  - "registry-qps=0"
