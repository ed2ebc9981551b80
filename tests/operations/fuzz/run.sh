#!/bin/sh
# Fuzzes the decoders and then redaction, for SECONDS each. It needs cargo-fuzz.
#
#   tests/operations/fuzz/run.sh [SECONDS [SEEDS]]
#
# SEEDS is a folder with a folder for each agent's id, holding transcripts to start from.
set -eu

seeds=${2:+$(cd "$2" && pwd)}
cd "$(dirname "$0")"
mkdir -p corpus/decoders corpus/redaction
cp ../../../Cargo.lock .

# The words that the code looks for are what a fuzzer would take longest to guess.
grep -rhoE '"[A-Za-z0-9_$<>/ .:=-]{2,40}"' ../../../server/transcript/src ../../../server/transcript/tests | sort -u >corpus/words
agents=$(sed -n 's/.*Agent::of::<[^>]*>("\([a-z]*\)".*/\1/p' ../../../server/transcript/src/agents.rs)
for agent in $agents; do
    printf '%s\n{"type":"user","id":"a","message":{"role":"user","content":"password=1"}}\n' "$agent" >"corpus/decoders/$agent"
    if [ -n "$seeds" ] && [ -d "$seeds/$agent" ]; then
        find "$seeds/$agent" -name '*.jsonl' -exec cat {} + |
            split -C 6000 --filter="{ echo $agent; cat; } >\$FILE" - "corpus/decoders/$agent-" -a 5
    fi
done
cp -R corpus/decoders/. corpus/redaction

for target in decoders redaction; do
    cargo fuzz run --fuzz-dir . --sanitizer none --debug-assertions "$target" -- \
        -max_total_time="${1:-600}" -max_len=8192 -timeout=10 -dict=corpus/words
done
