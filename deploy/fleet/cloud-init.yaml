#cloud-config
# pulld on a Debian 12 node whose image has the kubelet. NOT RUN ON A CLOUD.
# Fill in the two REPLACE_ values from where you host the .deb. Put `kubeadm join` after the script.
# If that gives the kubelet a node name or credential providers, follow it with `pullctl setup`.
write_files:
  # This node class's pull settings.
  - path: /etc/pulld/config.d/50-node-class.yaml
    content: |
      apiVersion: pulld.config/v1
      kind: PulldConfiguration
      registryPullQPS: 10
      registryBurst: 20
  - path: /usr/local/sbin/install-pulld
    permissions: "0755"
    content: |
      #!/bin/sh
      # If any step fails, the kubelet stays as it was.
      set -eu
      cd "$(mktemp -d)"
      curl --fail --location --retry 5 --output pulld.deb "REPLACE_WITH_DEB_URL"
      echo "REPLACE_WITH_DEB_SHA256  pulld.deb" | sha256sum --check
      apt-get update
      DEBIAN_FRONTEND=noninteractive apt-get install --yes ./pulld.deb
      pullctl setup --mode auto --lift-download-limit --restart-runtime --restart-kubelet
runcmd:
  - [/usr/local/sbin/install-pulld]
