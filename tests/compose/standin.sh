#!/usr/bin/env bash
# Makes a base image with Debian's Python 3.11, for machines that cannot pull python:3.11-slim.
# Needs root and debootstrap. Usage: standin.sh [TAG]
set -euo pipefail
tag=${1:-fedmarket-standin}
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$root"
bundle=/etc/ssl/certs/ca-certificates.crt
cp "$bundle" "$root$bundle"
rm -f "$root"/var/cache/apt/archives/*.deb
tar -C "$root" -c . | docker import -c "ENV SSL_CERT_FILE=$bundle PIP_CERT=$bundle \
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" - "$tag"
