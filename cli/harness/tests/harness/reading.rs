//! Cursors in files that grow, are cut short and are rewritten.

use std::{fs::File, os::unix::fs::FileExt};

use kcap_api::ingest::MAX_RECORD_BYTES;
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::json;

use crate::{Folder, records};

const FILE: &str = "projects/p/s.jsonl";
const KEY: &str = "claude/p/s.jsonl";

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_line_is_read_once_wherever_the_writer_pauses(
        lines in prop::collection::vec((".{0,20}", prop::sample::select(&["\n", "\r\n", "\n\n", "\r\n \r\n"][..])), 1..12),
        bom in any::<bool>(),
        pauses in prop::collection::vec((any::<Index>(), any::<bool>()), 0..8),
    ) {
        let wanted: Vec<_> = lines.iter().map(|(text, _)| json!({"a": {"text": text}}).to_string()).collect();
        let body: String = wanted.iter().zip(&lines).map(|(line, (_, end))| format!("{line}{end}")).collect();
        let bytes = format!("{}{body}", if bom { "\u{feff}" } else { "" }).into_bytes();
        let mut pauses: Vec<_> = pauses.iter().map(|(at, remembers)| (at.index(bytes.len()), *remembers)).collect();
        pauses.sort();
        let (folder, mut got, mut cursor, mut bookmark) = (Folder::of("claude"), Vec::new(), String::new(), None);
        for (length, remembers) in pauses.into_iter().chain([(bytes.len(), true)]) {
            folder.write(FILE, &bytes[..length]);
            let mut reader = folder.open(KEY, &cursor, bookmark.filter(|_| remembers));
            prop_assert!(!reader.restarted());
            got.extend(records(&mut reader));
            cursor = reader.cursor();
            bookmark = reader.into_bookmark();
        }
        prop_assert_eq!(got, wanted);
    }

    #[test]
    fn any_byte_changed_or_cut_off_starts_the_file_again(at in any::<Index>(), cut in any::<bool>()) {
        let (folder, mut bytes) = (Folder::of("claude"), b"{\"n\":1}\n".repeat(3000));
        folder.write(FILE, &bytes);
        let mut reader = folder.open(KEY, "", None);
        records(&mut reader);
        let at = at.index(bytes.len());
        let (cursor, bookmark) = (reader.cursor(), reader.into_bookmark());
        if cut { bytes.truncate(at) } else { bytes[at] = b'#' }
        folder.write(FILE, &bytes);
        prop_assert!(folder.open(KEY, &cursor, bookmark).restarted());
    }
}

#[test]
fn a_last_line_without_an_end_is_taken_only_if_it_parses() {
    let (folder, cursor) = (Folder::of("claude"), &mut String::new());
    folder.write(FILE, "broken\n{\"a\":{}");
    assert_eq!(folder.read(KEY, cursor), ["broken"]);
    folder.write(FILE, "broken\n{\"a\":{}}");
    assert_eq!(folder.read(KEY, cursor), ["{\"a\":{}}"]);
}

#[test]
fn the_longest_line_is_kept_and_a_longer_one_leaves_a_marker() {
    let folder = Folder::of("claude");
    for (length, is_kept) in [(MAX_RECORD_BYTES, true), (MAX_RECORD_BYTES + 1, false), (MAX_RECORD_BYTES + 99, false)] {
        File::create(folder.write(FILE, "")).unwrap().write_all_at(b"\r\n{}\n", length as u64).unwrap();
        let cursor = &mut String::new();
        let read = folder.read(KEY, cursor);
        if is_kept {
            assert_eq!(read[0].len(), length);
        } else {
            assert_eq!(read[0], format!("{{\"kcap_oversize_bytes\":{length}}}"));
        }
        assert_eq!(read[1..], ["{}"]);
        assert!(folder.read(KEY, cursor).is_empty());
    }
}

#[test]
fn a_spilled_result_comes_in_strings_that_join_to_its_text() {
    let (folder, text) = (Folder::of("claude"), format!("first \"line\"\n{}", "丸".repeat(1_500_000)));
    folder.write("projects/p/s/tool-results/t1.txt", &text);
    let pieces = folder.read("claude/p/s/tool-results/t1.txt", &mut String::new());
    assert!(pieces.len() > 1);
    assert!(pieces.iter().map(|piece| serde_json::from_str::<String>(piece).unwrap()).collect::<String>() == text);
}
