#!/usr/bin/env bash
# Installs what the service is tested against: PostgreSQL, PgBouncer, Chromium, a Kubernetes API server and an OpenAPI validator.
set -euo pipefail

tools="${HEXWARD_TOOLS:-/var/tmp/hexward-tools}"

missing=()
compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || missing+=(postgresql)
[[ -x /usr/sbin/pgbouncer ]] || missing+=(pgbouncer)
command -v chromedriver >/dev/null || missing+=(chromium chromium-driver)
if ((${#missing[@]})); then
    apt-get -o DPkg::Lock::Timeout=600 update -qq
    apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends "${missing[@]}"
fi

if [[ ! -x "$tools/kubernetes/bin/kube-apiserver" ]]; then
    micromamba create --yes --quiet --prefix "$tools/kubernetes" --channel conda-forge \
        kubernetes-server kubernetes-client etcd
fi

if [[ ! -x "$tools/openapi/bin/openapi-spec-validator" ]]; then
    python3 -m venv --clear "$tools/openapi"
    "$tools/openapi/bin/pip" install --quiet openapi-spec-validator
fi
