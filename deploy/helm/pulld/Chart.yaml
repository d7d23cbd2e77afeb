apiVersion: v2
name: pulld
description: Installs pulld, the image pull scheduler, as a host service on a cluster's nodes
type: application
version: 0.2.0
appVersion: 0.2.0
