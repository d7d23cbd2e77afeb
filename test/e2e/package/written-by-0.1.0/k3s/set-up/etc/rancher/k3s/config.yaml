kubelet-arg:
  - registry-qps=9
