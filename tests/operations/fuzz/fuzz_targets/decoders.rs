//! No decoder panics, a stored state resumes exactly, and every event's text can be read again from its record.
//!
//! An input is an agent's id on one line, and then its records.

#![no_main]

use kcap_api::{Vendor, ingest::SourceKind};
use kcap_transcript::{Fold, bodies};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let Some(Ok(vendor)) = lines.next().map(str::parse::<Vendor>) else { return };
    for kind in [SourceKind::Transcript, SourceKind::Sidecar] {
        let Some(mut whole) = Fold::resume(&vendor, kind, &[]) else { continue };
        for record in lines.clone() {
            let mut resumed = Fold::resume(&vendor, kind, &whole.state()).expect("it was resumed before");
            let reading = whole.next(record);
            assert_eq!(format!("{reading:?}"), format!("{:?}", resumed.next(record)));
            let parts = bodies(&vendor, record).len();
            assert!(reading.iter().flat_map(|reading| &reading.events).all(|event| usize::from(event.part) < parts));
        }
    }
});
