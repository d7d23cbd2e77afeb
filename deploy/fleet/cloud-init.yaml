#cloud-config
# pulld on a node whose image has the kubelet, without the Helm chart. NOT RUN ON A CLOUD.
# Fill in the two REPLACE_ values from where you host the tarball. Put `kubeadm join` after the
# script, so that the node's first pulls go through pulld.
write_files:
  # This node class's pull settings. The name sorts before the chart's files, so those override it.
  - path: /etc/pulld/config.d/20-node-class.yaml
    content: |
      apiVersion: pulld.config/v1
      kind: PulldConfiguration
      registryPullQPS: 10
      registryBurst: 20
  - path: /usr/local/sbin/install-pulld
    permissions: "0755"
    content: |
      #!/bin/sh
      # If any step fails, the node comes up without pulld.
      set -eu
      cd "$(mktemp -d)"
      curl --fail --location --max-time 30 --retry 2 --output pulld.tar.gz "REPLACE_WITH_TARBALL_URL"
      echo "REPLACE_WITH_TARBALL_SHA256  pulld.tar.gz" | sha256sum --check
      tar -xf pulld.tar.gz
      sh ./pulld-*/install  # /tmp may be noexec.
      /opt/pulld/bin/pullctl setup --mode auto --lift-download-limit --restart-runtime --restart-kubelet
runcmd:
  - [/usr/local/sbin/install-pulld]
