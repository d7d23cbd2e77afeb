apiVersion: pulld.config/v1
kind: PulldConfiguration
listenEndpoint: unix:///run/front.sock
containerRuntimeEndpoint: /run/back.sock
metricsBindAddress: "[::1]:9000"
serializeImagePulls: auto
maxParallelImagePulls: 7
registryPullQPS: 0.25
registryBurst: 2
pullOrder: Arrival
progressSource: None
imagePullProgressTimeout: 90s
imagePullTimeout: 1.5h
slowPullThreshold: 250ms
maxSlowPulls: 0
logging: {format: json, level: debug}
registryLimits:
  Index.Docker.io: {registryPullQPS: 1.5, registryBurst: 3, maxParallelImagePulls: 2}
registryMirrors:
  "[fd00::1]:5000":
    endpoints: ["https://near.example/proxy/", "http://far.example:5000"]
    caFile: '/etc/our "ca": #1.pem'
    fallBackToOrigin: no
priorityRules:
  - priority: Background
    namespaces: ["batch-*", "no"]
    images: [nginx]
    labels: {tier: "010", empty: ""}
    annotations: {example.com/note: 'größe \ *'}
    staticPod: false
imagePolicy:
  - name: "1"
    mode: Audit
    namespaces: ["*"]
    exceptNamespaces: [kube-system]
    allow: ["*.example.com/*"]
    deny: ["*:latest"]
    requireDigest: true
prePullImages: ["busybox:1.37"]
pinnedImages: ["registry.k8s.io/pause:3.*"]
