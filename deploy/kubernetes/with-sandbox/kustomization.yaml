# Runs commands inside the replicas, in the native sandbox. That makes namespaces and mounts a /proc of its own, which a
# runtime's default system-call filter, AppArmor profile and masked /proc forbid. The pod gets a user namespace in their place.
# It needs Linux 6.3, containerd 2, runc 1.2 and volumes that can be idmapped, which NFS cannot.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
configMapGenerator:
  - name: hexward-settings
    namespace: hexward
    behavior: replace
    files:
      - settings.json
patches:
  - patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: hexward
        labels:
          pod-security.kubernetes.io/enforce: privileged
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: hexward
        namespace: hexward
      spec:
        template:
          spec:
            automountServiceAccountToken: false
            hostUsers: false
            securityContext:
              seccompProfile: { type: Unconfined }
              appArmorProfile: { type: Unconfined }
            containers:
              - name: hexward
                securityContext:
                  procMount: Unmasked
