#!/usr/bin/env bash
# Open or update the one pull request that carries a changed lock. Needs GH_TOKEN.
set -euo pipefail

files=(stage2.lock.cue stage2.lock.schema.cue)
if [ -z "$(git status --porcelain -- "${files[@]}")" ]; then
  echo "The lock has not changed."
  exit
fi

git add -- "${files[@]}"
"$(dirname "$0")/propose.sh" release/lock "Pin the new release" \
  <<<"These images are signed, verified and tagged. Merging pins them, and builds no new image."
