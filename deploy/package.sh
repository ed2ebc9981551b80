#!/bin/sh
# Makes the release archive for this machine's platform, and its checksum, and prints the archive's path.
#
#   deploy/package.sh [FOLDER [BINARY]]
#
# FOLDER is target/dist by default. Without BINARY it builds one.
set -eu

source=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:-$source/target/dist}
binary=${2:-$source/target/release/kcap}
[ $# -ge 2 ] || cargo build --release --locked --workspace --manifest-path "$source/Cargo.toml"

name="kcap-$("$binary" --version | cut -d' ' -f2)-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/$name/completions" "$folder"
install -m 755 "$binary" "$stage/$name/kcap"
cp -R "$source/LICENSE" "$source/docs" "$stage/$name/"
find "$source" -maxdepth 1 -name '*.md' -exec cp {} "$stage/$name/" \;
for shell in bash zsh fish; do
    "$binary" completions "$shell" >"$stage/$name/completions/kcap.$shell"
done
chmod -R a+rX "$stage/$name"
tar -C "$stage" -czf "$folder/$name.tar.gz" "$name"

cd "$folder"
if command -v sha256sum >/dev/null; then sum="sha256sum"; else sum="shasum -a 256"; fi
$sum "$name.tar.gz" >"$name.tar.gz.sha256"
echo "$PWD/$name.tar.gz"
