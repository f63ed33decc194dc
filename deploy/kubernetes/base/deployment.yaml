apiVersion: apps/v1
kind: Deployment
metadata:
  name: hexward
  namespace: hexward
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: hexward
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hexward
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/scheme: https
        prometheus.io/port: "7443"
    spec:
      serviceAccountName: hexward
      # The pause before the stop, --grace, and the time that killed commands get for their records.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: hexward
      containers:
        - name: hexward
          image: hexward
          args:
            - serve
            - --listen=0.0.0.0:7443
            - --tls-cert=/run/hexward/tls/tls.crt
            - --tls-key=/run/hexward/tls/tls.key
            - --grace=20s
          env:
            - name: HEXWARD_DATABASE_URL
              valueFrom:
                secretKeyRef: { name: hexward, key: database-url }
            - name: HEXWARD_AUDIT_KEY_FILE
              value: /run/hexward/audit/key
          ports:
            - { name: https, containerPort: 7443 }
          # A database that is down takes a replica out of the Service, and is no reason to restart it.
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          lifecycle:
            # The Service goes on sending new connections for a moment.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/hexward }
            - { name: cache, mountPath: /var/lib/hexward/.cache }
            - { name: tmp, mountPath: /tmp }
            - { name: worktrees, mountPath: /srv/worktrees }
            - { name: settings, mountPath: /etc/hexward, readOnly: true }
            - { name: tls, mountPath: /run/hexward/tls, readOnly: true }
            - { name: audit-key, mountPath: /run/hexward/audit, readOnly: true }
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - name: worktrees
          persistentVolumeClaim: { claimName: hexward-worktrees }
        - name: cache
          persistentVolumeClaim: { claimName: hexward-cache }
        - name: settings
          configMap: { name: hexward-settings }
        - name: tls
          secret: { secretName: hexward-tls, defaultMode: 0440 }
        - name: audit-key
          secret:
            secretName: hexward
            defaultMode: 0440
            items: [{ key: audit-key, path: key }]
