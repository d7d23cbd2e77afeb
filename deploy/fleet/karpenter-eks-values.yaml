# Values of the Helm chart for the node classes of karpenter-eks.yaml. NOT RUN ON A CLOUD.
image:
  repository: REPLACE_WITH_REGISTRY_HOST/pulld-installer
nodeClasses:
  # Many small images at once.
  - name: general
    nodeSelector:
      karpenter.k8s.aws/ec2nodeclass: general
    settings:
      registryPullQPS: 10
      registryBurst: 20
  # A few very large images, from a cache that may take long to its first byte.
  - name: large-images
    nodeSelector:
      karpenter.k8s.aws/ec2nodeclass: large-images
    settings:
      maxParallelImagePulls: 4
      # The EC2NodeClass raises containerd's own timeout above this.
      imagePullProgressTimeout: 15m
