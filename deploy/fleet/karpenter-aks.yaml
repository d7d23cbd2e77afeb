# Two node classes for Karpenter on AKS. NOT RUN ON A CLOUD.
# An AKSNodeClass takes no user data, so the Helm chart installs pulld on each node that joins.
# karpenter-aks-values.yaml has the settings of these classes.
---
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: general
spec:
  imageFamily: Ubuntu
---
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata:
  name: large-images
spec:
  imageFamily: Ubuntu
  osDiskSizeGB: 512
