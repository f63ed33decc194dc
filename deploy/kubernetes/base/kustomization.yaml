# Two replicas on PostgreSQL, which run commands in pods. All is within the `restricted` Pod Security level.
# docs/reference/kubernetes.md names the three Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - migrate.yaml
  - deployment.yaml
  - service.yaml
  - worktrees.yaml
  - accounts.yaml
  - collect.yaml
  - ../sandboxes
# settings.json names the image too.
images:
  - name: hexward
    newTag: 0.1.0
configMapGenerator:
  - name: hexward-settings
    namespace: hexward
    files:
      - settings.json
