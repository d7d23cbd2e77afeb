# Values of the Helm chart for the node classes of karpenter-aks.yaml. NOT RUN ON A CLOUD.
image:
  repository: REPLACE_WITH_REGISTRY_HOST/pulld-installer
nodeClasses:
  # Many small images at once.
  - name: general
    nodeSelector:
      karpenter.azure.com/aksnodeclass: general
    settings:
      registryPullQPS: 10
      registryBurst: 20
  # A few very large images.
  - name: large-images
    nodeSelector:
      karpenter.azure.com/aksnodeclass: large-images
    settings:
      maxParallelImagePulls: 4
