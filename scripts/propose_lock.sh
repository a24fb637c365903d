#!/usr/bin/env bash
# Open or update the one pull request that carries a changed lock. Needs GH_TOKEN.
set -euo pipefail

branch=release/lock
files=(stage2.lock.cue stage2.lock.schema.cue)
if [ -z "$(git status --porcelain -- "${files[@]}")" ]; then
  echo "The lock has not changed."
  exit
fi

git add -- "${files[@]}"
git -c user.name="veneer release" -c user.email=veneer@users.noreply.github.com \
  commit --quiet --message "Pin the new release" -- "${files[@]}"
git -c credential.helper= -c 'credential.helper=!gh auth git-credential' push --force origin "HEAD:refs/heads/$branch"

if [ -z "$(gh pr list --head "$branch" --state open --json number --jq '.[].number')" ]; then
  gh pr create --base main --head "$branch" --title "Pin the new release" \
    --body "These images are signed, verified and tagged. Merging pins them, and builds no new image."
fi

# What a workflow's own token pushes starts no CI, but a dispatch does.
if [ "${STARTS_CI:-}" != true ]; then
  gh workflow run ci.yml --ref "$branch"
fi
