# Neither account may do anything outside the namespace of the sandboxes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hexward
  namespace: hexward
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hexward
  namespace: hexward-sandboxes
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hexward }
subjects:
  - { kind: ServiceAccount, name: hexward, namespace: hexward }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hexward-collect
  namespace: hexward
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hexward-collect
  namespace: hexward-sandboxes
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: hexward-collect }
subjects:
  - { kind: ServiceAccount, name: hexward-collect, namespace: hexward }
