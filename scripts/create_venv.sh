#!/bin/sh
# Usage: create_venv.sh DIRECTORY
# Creates a virtual environment with the Python version in .python-version. $PYTHON may name the
# interpreter. An existing environment of that version is kept. Nothing needs root.
set -eu
directory=$1
version=$(cat .python-version)

has_version() {
    "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$version')" 2>/dev/null
}

create_with() {
    has_version "$1" && "$1" -m venv --clear "$directory" >/dev/null 2>&1
}

if has_version "$directory/bin/python"; then
    [ -x "$directory/bin/pip" ] || "$directory/bin/python" -m ensurepip --default-pip >/dev/null
    exit
fi
if [ -n "${PYTHON:-}" ]; then
    create_with "$PYTHON" && exit
    echo "PYTHON=$PYTHON is not Python $version with the venv module." >&2
    exit 1
fi

# Try every directory on PATH, because the first match may be a version manager's inactive shim.
IFS=:
for path_directory in $PATH; do
    for name in "python$version" python3; do
        create_with "$path_directory/$name" && exit
    done
done
unset IFS

echo "Python $version is not on PATH. Trying to download it." >&2
for conda in micromamba mamba conda; do
    if command -v $conda >/dev/null &&
        $conda create --quiet --yes --prefix "$PWD/.venv-python" --override-channels \
            --channel conda-forge "python=$version" >/dev/null 2>&1; then
        create_with .venv-python/bin/python && exit
    fi
done
uv=$(command -v uv || echo .venv-uv/bin/uv)
if [ -x "$uv" ] || { python3 -m venv .venv-uv && .venv-uv/bin/pip install uv; } >/dev/null 2>&1; then
    "$uv" venv --quiet --clear --seed --python "$version" "$directory" 2>/dev/null && exit
fi

echo "funscene needs Python $version with venv: install it from https://www.python.org/downloads/, then run make again." >&2
exit 1
