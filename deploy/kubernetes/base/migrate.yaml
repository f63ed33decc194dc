# The only pod that holds the database owner's password. Replicas restart until it has run.
apiVersion: batch/v1
kind: Job
metadata:
  name: hexward-migrate
  namespace: hexward
spec:
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: migrate
          image: hexward
          args: [serve, migrate, --role, hexward]
          env:
            - name: HEXWARD_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: hexward-database-owner, key: url }
          resources:
            requests: { cpu: 50m, memory: 32Mi }
            limits: { memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
