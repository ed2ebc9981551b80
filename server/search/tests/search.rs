//! Properties of search that must hold for any text and any query.

use std::collections::BTreeMap;

use kcap_api::{EventKind, Time};
use kcap_search::{
    Document, Embedded, Filter, KeywordIndex, Pattern, Place, Query, Vector, Vectors, passages, snippet,
};
use proptest::{prelude::*, test_runner::RngSeed};

/// Pieces of everything that the tokenizer and the query language treat specially.
const TEXT: &str =
    "(pump|Pump|parseHTTPHeader|café|e\u{301}|İ|ß|丸め|誤差|한글|ไทย|🙏|x{70}|the|42|[ \n_/.*\"-]| -|\0){0,12}";

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() }
}

fn index_of(texts: &[String]) -> (tempfile::TempDir, KeywordIndex) {
    let folder = tempfile::tempdir().unwrap();
    let index = KeywordIndex::open(&folder.path().join("index")).unwrap();
    for (number, text) in (0..).zip(texts) {
        let kind = Some(if number % 2 == 0 { EventKind::UserMessage } else { EventKind::ToolResult });
        let place = Place { session: number, thread: number, turn: 0, index: 0 };
        index
            .add(Document { place, kind, at: Time::default(), tool: None, failed: false, text: text.clone() })
            .unwrap();
    }
    index.commit("").unwrap();
    (folder, index)
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn a_text_pasted_as_a_query_finds_itself_exactly(texts in prop::collection::vec(TEXT, 60)) {
        let texts: Vec<String> = texts.iter().map(|text| format!("pump {}", text.replace(['"', '*'], " "))).collect();
        let (_folder, index) = index_of(&texts);
        let snapshot = index.snapshot().unwrap();
        for (number, text) in (0..).zip(&texts) {
            let query = Query::parse(text);
            let found = snapshot.search(&query, &Filter::default(), false).unwrap().events();
            prop_assert!(found.iter().any(|found| found.place.session == number && found.exact), "{text:?}");
        }
    }

    #[test]
    fn the_index_never_rules_out_an_event_that_a_regex_matches(
        texts in prop::collection::vec(TEXT, 60),
        patterns in prop::collection::vec(r"(\(\?i\))?(pump|ump|HTTPH|caf|xxxx|the|\\b|\^| |_|\.|\\w\+|(42)\?|\||誤){1,4}", 60),
    ) {
        let (_folder, index) = index_of(&texts);
        let snapshot = index.snapshot().unwrap();
        for pattern in patterns.iter().filter_map(|pattern| Pattern::new(pattern).ok()) {
            let candidates = snapshot.candidates(&pattern, &Filter::default()).unwrap();
            for (number, text) in (0..).zip(&texts).filter(|(_, text)| pattern.regex.is_match(text)) {
                prop_assert!(candidates.iter().any(|found| found.place.session == number), "{} in {text:?}", pattern.regex);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn highlights_are_in_order_and_within_their_snippet(text in TEXT, query in TEXT, width in 8..80usize) {
        let shown = snippet::around(&text, &snippet::best_matches(&text, &Query::parse(&query), true, width), width);
        let mut after = 0;
        for (start, end) in shown.highlights {
            prop_assert!(start >= after && shown.text.get(start..end).is_some_and(|marked| !marked.is_empty()));
            after = end;
        }
        prop_assert!(!shown.text.contains(char::is_control));
    }

    #[test]
    fn a_growing_turn_keeps_all_but_its_last_passage(messages in prop::collection::vec("([a-zé。]{1,40}[ \n]){0,60}", 2..6)) {
        let texts = |count: usize| passages(messages[..count].iter().map(String::as_str)).into_iter().map(|passage| passage.text).collect::<Vec<_>>();
        let (before, after) = (texts(messages.len() - 1), texts(messages.len()));
        prop_assert!(after.starts_with(&before[..before.len().saturating_sub(1)]));
        prop_assert_eq!(after.concat().replace(char::is_whitespace, ""), messages.concat().replace(char::is_whitespace, ""));
    }
}

#[test]
fn words_and_their_parts_are_found_wherever_they_lie_in_a_text() {
    let line = "parseHTTPHeader CaféAuLait a1B2c3D4keyWord";
    let texts: Vec<_> = (0..140).flat_map(|gap| [0, 40].map(|tail| format!("{:gap$}{line}{:tail$}", "", ""))).collect();
    let (_folder, index) = index_of(&texts);
    let snapshot = index.snapshot().unwrap();
    let count = |query| snapshot.search(&Query::parse(query), &Filter::default(), false).unwrap().events().len();
    for word in ["parsehttpheader", "parse", "http", "header", "cafeaulait", "cafe", "au", "lait", "a1b2c3d4keyword"] {
        assert_eq!(count(word), texts.len(), "{word}");
    }
    assert_eq!((count("httpheader"), count("word")), (0, 0));
}

/// Nine segments of very different sizes, which tantivy does not merge by itself. Each holds a session.
fn uneven_segments() -> (tempfile::TempDir, KeywordIndex) {
    let (folder, index) = index_of(&[]);
    for (session, events) in (0..).zip([1, 1, 1, 1, 1, 400, 400, 400, 400]) {
        for event in 0..events {
            let place = Place { session, thread: session, turn: 0, index: event };
            let (kind, text) = (Some(EventKind::UserMessage), format!("pump {event} only{session}"));
            index.add(Document { place, kind, at: Time::default(), tool: None, failed: false, text }).unwrap();
        }
        index.commit("7").unwrap();
    }
    (folder, index)
}

#[tokio::test]
async fn a_session_deleted_during_a_merge_leaves_no_word_in_the_index() {
    let (folder, index) = uneven_segments();
    let merging = index.consolidate().unwrap().expect("nine segments are worth merging");
    index.remove_session(6).unwrap();
    index.commit("8").unwrap();
    // It fails if the deletion took one of its segments away first, and then leaves its files behind.
    let _ = merging.await;
    index.purge().unwrap();

    let files = tantivy::Index::open_in_dir(folder.path().join("index")).unwrap();
    let (searcher, text) = (files.reader().unwrap().searcher(), files.schema().get_field("text").unwrap());
    // This counts deleted documents too, for as long as a segment holds them.
    let holders = |word| searcher.doc_freq(&tantivy::Term::from_field_text(text, word)).unwrap();
    assert_eq!((holders("only6"), holders("only7")), (0, 400));
    let on_disk = std::fs::read_dir(folder.path().join("index")).unwrap().map(|entry| entry.unwrap().path());
    let dictionaries = on_disk.filter(|file| file.extension().is_some_and(|kind| kind == "term")).count();
    assert_eq!(dictionaries, searcher.segment_readers().len());
}

#[tokio::test]
async fn merging_segments_changes_no_result() {
    let (folder, index) = uneven_segments();
    let found = || {
        index.stop_reading();
        let (snapshot, query) = (index.snapshot().unwrap(), Query::parse("pump 399"));
        let mut found = snapshot.search(&query, &Filter::default(), false).unwrap().events();
        found.sort_by_key(|found| found.place);
        found.iter().map(|found| (found.place, found.score, found.exact)).collect::<Vec<_>>()
    };
    let before = found();
    index.consolidate().unwrap().expect("nine segments are worth merging").await.unwrap();
    assert!(index.consolidate().unwrap().is_none());
    assert_eq!((found(), before.len()), (before, 1605));
    index.stop_writing();
    assert_eq!(KeywordIndex::open(&folder.path().join("index")).unwrap().recover().as_deref(), Some("7"));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn each_remaining_turn_scores_as_its_most_similar_passage(
        steps in prop::collection::vec((0..3, 0..3, prop::option::weighted(0.8, [-1.0f32..1.0, -1.0..1.0, 0.1..1.0])), 0..40),
    ) {
        let query = Vector::quantize(&[0.3, -0.5, 0.8]);
        let (mut vectors, mut expected) = (Vectors::default(), BTreeMap::new());
        for (thread, turn, components) in steps {
            let place = Place { session: thread, thread, turn, index: 0 };
            if let Some(components) = components {
                let vector = Vector::quantize(&components);
                let best = expected.entry(place).or_insert(f32::MIN);
                *best = best.max(query.similarity(&vector));
                vectors.add(Embedded { place, kind: EventKind::UserMessage, at: 0, vector });
            } else {
                expected.remove(&place);
                vectors.remove(|held| held == place);
            }
        }
        let found = vectors.compare(&query, &Filter::default());
        prop_assert_eq!(found.len(), expected.len());
        for found in found {
            prop_assert!((found.score - expected[&found.place]).abs() < 1e-3);
        }
    }
}
