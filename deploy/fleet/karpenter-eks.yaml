# Two node classes for Karpenter on EKS. NOT RUN ON A CLOUD. Fill in the REPLACE_ values.
# pulld's settings are in karpenter-eks-values.yaml, for the Helm chart. A change there is a reload,
# whereas a change of userData has Karpenter replace the nodes.
---
# This class needs nothing for pulld. The chart installs it on each node that joins.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: general
spec:
  role: REPLACE_WITH_NODE_ROLE
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: REPLACE_WITH_CLUSTER
  securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: REPLACE_WITH_CLUSTER
---
# The chart's restart of the kubelet would interrupt this class's long first pulls. Its script puts
# pulld in place before the kubelet first starts, so the chart only has to add the settings.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: large-images
spec:
  role: REPLACE_WITH_NODE_ROLE
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: REPLACE_WITH_CLUSTER
  securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: REPLACE_WITH_CLUSTER
  userData: |
    MIME-Version: 1.0
    Content-Type: multipart/mixed; boundary="part"

    --part
    Content-Type: application/node.eks.aws

    # containerd would end a silent pull after 5m, before pulld's 15m. nodeadm writes its config at
    # each boot, and converts this form for containerd 2.
    apiVersion: node.eks.aws/v1alpha1
    kind: NodeConfig
    spec:
      containerd:
        config: |
          [plugins."io.containerd.grpc.v1.cri"]
          image_pull_progress_timeout = "20m"

    --part
    Content-Type: text/x-shellscript

    #!/bin/sh
    set -eu
    cd "$(mktemp -d)"
    curl --fail --location --max-time 30 --retry 2 --output pulld.tar.gz "REPLACE_WITH_TARBALL_URL"
    echo "REPLACE_WITH_TARBALL_SHA256  pulld.tar.gz" | sha256sum --check
    tar -xf pulld.tar.gz
    sh ./pulld-*/install  # /tmp may be noexec.
    /opt/pulld/bin/pullctl setup --mode auto

    --part--
