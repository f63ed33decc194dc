apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hexward
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # An exec over a WebSocket begins with a GET.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hexward-collect
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
