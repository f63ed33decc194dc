# A pod ends by itself when its replica has died. This deletes what is left of it, as the start of any new pod does.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hexward-collect
  namespace: hexward
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  jobTemplate:
    spec:
      activeDeadlineSeconds: 600
      template:
        spec:
          restartPolicy: OnFailure
          serviceAccountName: hexward-collect
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: collect
              image: hexward
              command: [hexward-kubernetes, collect, hexward-sandboxes]
              resources:
                requests: { cpu: 10m, memory: 32Mi }
                limits: { memory: 256Mi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
