# Written by `pullctl setup`, and removed by `pullctl setup --undo`.
# To override a key, set it in a file whose name sorts after this one's.
apiVersion: pulld.config/v1
kind: PulldConfiguration
containerRuntimeEndpoint: unix:///run/k3s/containerd/containerd.sock
registryPullQPS: 9
serializeImagePulls: true
