# Any replica may get any call, so all of them need every worktree.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hexward-worktrees
  namespace: hexward
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 50Gi
---
# And every session's /tmp.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hexward-cache
  namespace: hexward
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
