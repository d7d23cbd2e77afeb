apiVersion: pulld.config/v1
kind: PulldConfiguration
