#!/usr/bin/env bash
set -eo pipefail

# The project's own freshcheck, if it has one; else the one that this action came with.
if ! freshcheck=$(PATH="$PWD/.venv/bin:$PATH" command -v freshcheck); then
    python3 -m venv "$RUNNER_TEMP/freshcheck"
    "$RUNNER_TEMP/freshcheck/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../..[contract]"
    freshcheck=$RUNNER_TEMP/freshcheck/bin/freshcheck
fi

read -r -d '' -a flags <<<"$INPUT_ARGS" || true
names=()
while read -r name; do
    if [ -n "$name" ]; then names+=("$name"); fi
done <<<"$INPUT_CHECKS"

latest() { "$freshcheck" receipt show 2>/dev/null | sed -n 1p || true; }

earlier=$(latest)
code=0
"$freshcheck" check "${flags[@]}" -- "${names[@]}" || code=$?
echo "exit-code=$code" >>"$GITHUB_OUTPUT"

# An earlier step's receipt must not pass for this one's.
if [ "$(latest)" != "$earlier" ]; then
    "$freshcheck" receipt show --markdown >>"$GITHUB_STEP_SUMMARY"
else
    printf '### freshcheck: no receipt\n\nIt exited with %s. See the log.\n' "$code" \
        >>"$GITHUB_STEP_SUMMARY"
fi

# The proof is of the whole change, so it takes the base that the checks were given.
base=()
for index in "${!flags[@]}"; do
    case "${flags[index]}" in
        --base) base=(--base "${flags[index + 1]}") ;;
        --base=*) base=("${flags[index]}") ;;
    esac
done
{ echo; "$freshcheck" proof --markdown "${base[@]}" || true; } >>"$GITHUB_STEP_SUMMARY"

# What the change does to answers and effects. It informs, and leaves the exit code as it is.
if [ -n "$INPUT_DIFF" ]; then
    read -r -d '' -a flags <<<"$INPUT_DIFF" || true
    { echo; "$freshcheck" diff --markdown "${flags[@]}" || true; } >>"$GITHUB_STEP_SUMMARY"
elif ((${#base[@]})); then
    { echo; "$freshcheck" diff --markdown "${base[@]}" || true; } >>"$GITHUB_STEP_SUMMARY"
fi
exit "$code"
