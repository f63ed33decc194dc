# Two replicas on PostgreSQL, within the `restricted` Pod Security level. docs/reference/service.md names the three Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hexward
resources:
  - namespace.yaml
  - migrate.yaml
  - deployment.yaml
  - service.yaml
  - worktrees.yaml
images:
  - name: hexward
    newTag: 0.1.0
configMapGenerator:
  - name: hexward-settings
    files:
      - settings.json
