# As with-sandbox, for a cluster whose only shared storage is NFS. One replica has the volumes to itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../with-sandbox
patches:
  - target: { kind: Deployment }
    patch: |
      - { op: replace, path: /spec/replicas, value: 1 }
      - { op: add, path: /spec/strategy, value: { type: Recreate } }
  - target: { kind: PersistentVolumeClaim }
    patch: |
      - { op: replace, path: /spec/accessModes, value: [ReadWriteOnce] }
