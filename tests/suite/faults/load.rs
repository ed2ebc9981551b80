//! Many at once, and too much at once.

use std::{collections::HashMap, thread};

use super::{assert_arrives, recording, with_turn};
use crate::{stream::Reader, support::transcripts::Claude};

#[test]
fn twenty_readers_each_see_every_event_of_fifty_sessions_once_and_in_order() {
    const SESSIONS: u32 = 50;
    const TURNS: usize = 5;
    let kcap = recording();
    let readers = [(); 20].map(|()| {
        let mut reader = Reader::connect(&kcap, "");
        reader.next("ready");
        reader
    });
    let read = |mut reader: Reader| {
        let mut seen: HashMap<String, Vec<u64>> = HashMap::new();
        while seen.values().map(Vec::len).sum::<usize>() < SESSIONS as usize * TURNS * 2 {
            let frame = reader.next("events");
            let indexes = frame["events"].as_array().unwrap().iter().map(|event| event["index"].as_u64().unwrap());
            seen.entry(frame["session_id"].as_str().unwrap().into()).or_default().extend(indexes);
        }
        seen
    };
    let write = |number| {
        (0..TURNS).fold(Claude::new(number), |session, _| {
            thread::sleep(std::time::Duration::from_millis(20 + u64::from(number)));
            with_turn(session).save(&kcap)
        })
    };
    thread::scope(|scope| {
        let readers = readers.map(|reader| scope.spawn(move || read(reader)));
        let writers: Vec<_> = (0..SESSIONS).map(|number| scope.spawn(move || write(number))).collect();
        let sessions: Vec<Claude> = writers.into_iter().map(|writer| writer.join().unwrap()).collect();
        let expected: HashMap<_, _> =
            sessions.iter().map(|session| (session.id.clone(), (0..2 * TURNS as u64).collect())).collect();
        readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap(), expected));
        sessions.iter().for_each(|session| assert_arrives(&kcap, session));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn oversized_and_deeply_nested_input_is_refused_under_a_memory_cap() {
    use reqwest::{Body, Method, header::CONTENT_TYPE};
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::{
        custody::raw,
        ingest::ship,
        lifecycle::server_pid,
        support::{http, installation::Installation},
    };

    const CAP: Option<u64> = Some(1 << 30);
    static MEBIBYTE: [u8; 1 << 20] = [b'['; 1 << 20];
    let kcap = Installation::new();
    let pid = server_pid(&kcap);
    prlimit(Pid::from_raw(pid as i32), Resource::Data, Rlimit { current: CAP, maximum: CAP }).unwrap();
    // `None` if the server hung up before all was sent.
    let send = |method: Method, path: &str, body: Body| {
        let request =
            kcap.request(method, path).bearer_auth(kcap.token("owner")).header(CONTENT_TYPE, "application/json");
        http::RUNTIME.block_on(request.body(body).send()).ok().map(|response| response.status().as_u16())
    };

    // Each is twice the cap, and does not say so beforehand.
    thread::scope(|scope| {
        for path in ["/api/ingest", "/hooks/transcript", "/api/tokens"].repeat(3) {
            scope.spawn(move || {
                let endless = futures_util::stream::iter((0..2048).map(|_| std::io::Result::Ok(&MEBIBYTE[..])));
                assert!(matches!(send(Method::POST, path, Body::wrap_stream(endless)), None | Some(413)), "{path}");
            });
        }
    });
    let mut tried = 0;
    for (template, operations) in kcap.get("/api/openapi.json").1["paths"].as_object().unwrap() {
        let path = template
            .split('/')
            .map(|part| if part.starts_with('{') { "1" } else { part })
            .collect::<Vec<_>>()
            .join("/");
        let takes_json = |(_, operation): &(_, &serde_json::Value)| {
            operation["requestBody"]["content"]["application/json"].is_object()
        };
        for (method, _) in operations.as_object().unwrap().iter().filter(takes_json) {
            for nested in [MEBIBYTE[..200_000].to_vec(), "{\"a\":".repeat(40_000).into()] {
                let status = send(method.to_uppercase().parse().unwrap(), &path, nested.into());
                assert!(status.is_none_or(|status| (400..500).contains(&status)), "{method} {template}: {status:?}");
            }
            tried += 1;
        }
    }
    assert!(tried > 10, "only {tried} routes take JSON");

    // An agent's record is archived whatever its depth, and does not hold up the next.
    let mut lines = with_turn(Claude::new(1).shell("deep", "out")).lines();
    lines[0] = lines[0].replace("\"deep\"", &format!("{}{}", "[".repeat(200_000), "]".repeat(200_000)));
    assert_eq!(ship(&kcap, "deep", 0, 0, &lines)["outcome"], "stored");
    assert_eq!((raw(&kcap, "deep"), crate::custody::found(&kcap, "Done").len()), (lines, 1));
    assert_eq!(server_pid(&kcap), pid);
}
