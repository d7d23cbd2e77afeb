apiVersion: pulld.config/v1
kind: PulldConfiguration
registryMirrors:
  docker.io:
    endpoints: [https://mirror.example]
