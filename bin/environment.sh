# Sourced by the scripts beside it. `prepare EXTRAS` makes .venv on first use, and again when pyproject.toml changes.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
VENV=$ROOT/.venv

prepare() {
    local stamp="$VENV/installed-${1:-product}" python
    cmp -s "$ROOT/pyproject.toml" "$stamp" && return
    if [ ! -x "$VENV/bin/pip" ]; then
        for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
            [ -n "$python" ] || { echo "reqmgr needs Python 3.11 or later on PATH" >&2; exit 1; }
            "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
        done
        "$python" -m venv "$VENV"
    fi
    echo "Installing into $VENV (first use only)" >&2
    "$VENV/bin/pip" install --disable-pip-version-check -e "$ROOT${1:+[$1]}" >"$VENV/install.log" 2>&1 ||
        { cat "$VENV/install.log" >&2; exit 1; }
    cp "$ROOT/pyproject.toml" "$stamp"
}
