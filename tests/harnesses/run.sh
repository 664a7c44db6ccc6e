#!/bin/sh
# Installs Claude Code, Codex and pi, and runs the check_*.py files here where there is no network but loopback.
# Arguments go to pytest. HARNESSES names the folder that the programs are installed in.
set -eu
export HARNESSES="${HARNESSES:-$PWD/build/harnesses}"
PACKAGES="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @mariozechner/pi-coding-agent@0.73.1"

if [ "$(cat "$HARNESSES/installed" 2>/dev/null)" != "$PACKAGES" ]; then
    mkdir -p "$HARNESSES"
    npm install --prefix "$HARNESSES" $PACKAGES
    echo "$PACKAGES" > "$HARNESSES/installed"
fi
[ "$(id -u)" = 0 ] && as_root= || as_root=--map-root-user
exec unshare --net $as_root sh -c 'ip link set lo up && exec "$@"' - \
    "${PYTHON:-python3}" -m pytest -q -o 'python_files=check_*.py' tests/harnesses "$@"
