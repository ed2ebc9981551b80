#!/bin/sh
# Builds two real kcaps from a copy of the source: FOLDER/old as it is, and FOLDER/next with one more migration and a
# changed decoder. Both are built under other names and versions, so they share the target folder's dependencies and
# replace nothing in it.
#
#   tests/operations/next-build.sh FOLDER
set -eu

source=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1/source"
folder=$(cd "$1" && pwd)
(cd "$source" && git ls-files -co --exclude-standard -z | tar --null --ignore-failed-read -T - -c) | tar -C "$folder/source" -xm
cd "$folder/source"
rm -f migrations/9999_*

# Fails if the text to be changed has gone.
change() {
    grep -q "$2" "$1"
    sed -i "0,/$2/s//$3/" "$1"
}
build() {
    # With a test among the targets, the dependencies have the features that `cargo test` built them with.
    cargo build --offline --workspace --bin kcap-staged --test suite --target-dir "$source/target"
    cp "$source/target/debug/kcap-staged" "$folder/$1"
}

change Cargo.toml '^version = "\([^"]*\)"' 'version = "\1+staged"'
printf '\n[[bin]]\nname = "kcap-staged"\npath = "src/main.rs"\n' >>cli/Cargo.toml
: >tests/suite/main.rs
build old

echo "alter table sessions add column weather text not null default 'fine'; create table harvests (id integer);" \
    >migrations/9999_harvests.sql
change server/src/projection/mod.rs 'const VERSION: i32 = ' '&1 + '
# Claude Code's decoder learns to shout the names of branches.
change server/transcript/src/agents/claude/mod.rs '\.map(Fact::Branch)' '.map(|name| Fact::Branch(name.to_uppercase()))'
build next
