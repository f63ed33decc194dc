#!/usr/bin/env bash
# Installs the programs that sign commits, and those that look at a session's jobs.
set -euo pipefail

missing=()
for pair in gpg:gpg gpg-agent:gpg-agent ssh-keygen:openssh-client pgrep:procps lsof:lsof ss:iproute2 fuser:psmisc; do
  command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
if ((${#missing[@]})); then
  apt-get -o DPkg::Lock::Timeout=600 update -qq
  apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends "${missing[@]}"
fi
