apiVersion: v1
kind: Service
metadata:
  name: hexward
  namespace: hexward
spec:
  selector:
    app.kubernetes.io/name: hexward
  # A call can be undone only on the replica that ran it.
  sessionAffinity: ClientIP
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hexward
  namespace: hexward
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: hexward
