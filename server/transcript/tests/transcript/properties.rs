//! What holds for every decoder, whatever it is given.

use kcap_api::ingest::SourceKind;
use kcap_transcript::{Fold, bodies};
use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use crate::{
    claude, codex, gemini, opencode, others,
    thread::{fold, vendor},
};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(name, field)| pointers(field, format!("{here}/{name}"), all)),
        Value::Array(items) => items.iter().zip(0..).for_each(|(item, n)| pointers(item, format!("{here}/{n}"), all)),
        _ => {}
    }
    all.push(here);
}

/// A session in which some values were swapped for odd ones.
fn damaged_session() -> impl Strategy<Value = (&'static str, Vec<String>)> {
    let sessions = select(
        [
            vec![
                ("claude", claude::session()),
                ("codex", codex::session()),
                ("codex", codex::old_session()),
                ("gemini", gemini::session()),
                ("opencode", opencode::session("a", 1000)),
            ],
            others::sessions(),
        ]
        .concat(),
    );
    let odd = prop_oneof![
        select(vec![
            json!(null),
            json!([]),
            json!({}),
            json!(true),
            json!(""),
            json!(u64::MAX),
            json!(i64::MIN),
            json!(1e300)
        ]),
        "[<>/@*+é丸\\\\\n a-]{0,16}".prop_map(Value::from),
    ];
    (sessions, prop::collection::vec((any::<Index>(), odd), 0..8)).prop_map(|((agent, records), damage)| {
        let mut records = Value::from(records);
        for (place, value) in damage {
            let mut all = Vec::new();
            pointers(&records, String::new(), &mut all);
            all.pop();
            let pointer: &String = place.get(&all);
            *records.pointer_mut(pointer).unwrap() = value;
        }
        (agent, records.as_array().unwrap().iter().map(Value::to_string).collect())
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn stopping_and_resuming_after_every_record_changes_nothing((agent, records) in damaged_session()) {
        let (mut whole, mut state) = (fold(agent), Vec::new());
        for record in &records {
            let mut resumed = Fold::resume(&vendor(agent), SourceKind::Transcript, &state).unwrap();
            prop_assert_eq!(format!("{:?}", whole.next(record)), format!("{:?}", resumed.next(record)));
            state = resumed.state();
        }
    }

    #[test]
    fn a_body_is_read_again_from_its_record_alone((agent, records) in damaged_session()) {
        let mut fold = fold(agent);
        for record in &records {
            let bodies = bodies(&vendor(agent), record);
            for event in fold.next(record).into_iter().flat_map(|reading| reading.events) {
                prop_assert_eq!(format!("{:?}", event.body), format!("{:?}", bodies[usize::from(event.part)]));
            }
        }
    }

    #[test]
    fn a_cut_record_is_unread((agent, records) in damaged_session(), cut in any::<Index>()) {
        for record in records.iter().filter(|record| record.starts_with('{')) {
            let end = record.floor_char_boundary(1 + cut.index(record.len() - 1));
            prop_assert!(fold(agent).next(&record[..end]).is_err());
        }
    }
}

#[test]
fn calls_that_are_never_answered_do_not_grow_the_state_without_end() {
    let mut fold = fold("codex");
    for id in 0..2000 {
        let payload = json!({"type": "function_call", "name": "shell", "call_id": id.to_string()});
        fold.next(&json!({"type": "response_item", "payload": payload}).to_string()).unwrap();
    }
    assert!(fold.state().len() < 8000);
}
