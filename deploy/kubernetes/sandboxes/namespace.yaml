apiVersion: v1
kind: Namespace
metadata:
  name: hexward-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# A second wall, where the cluster enforces it. Each pod cuts its commands off by itself, and needs no network at all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
