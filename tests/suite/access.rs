//! Who may call what.

use reqwest::{Method, header};
use serde_json::{Value, json};

use crate::support::{http, installation::Installation};

const OPEN: [&str; 3] = ["/healthz", "/auth/config", "/sign-in"];
const SCOPES: [&str; 3] = ["record", "agent", "owner"];

#[test]
fn every_documented_route_refuses_a_missing_revoked_or_lesser_token() {
    let kcap = Installation::new();
    let issued = kcap.post("/api/tokens", &json!({ "name": "short-lived", "scope": "owner" })).1;
    let revoked = issued["token"].as_str().unwrap();
    let status = |method: &Method, path: &str, token: Option<&str>| {
        let request = kcap.request(method.clone(), path);
        http::send(token.iter().fold(request, |request, token| request.bearer_auth(token))).0
    };
    assert_eq!(status(&Method::DELETE, &format!("/api/tokens/{}", issued["id"].as_str().unwrap()), Some(revoked)), 200);
    let forged = format!("{}x", kcap.token("owner"));

    let (document, mut walked) = (kcap.get("/api/openapi.json").1, 0);
    for (template, operations) in document["paths"].as_object().unwrap() {
        let path = template
            .split('/')
            .map(|part| if part.starts_with('{') { "1" } else { part })
            .collect::<Vec<_>>()
            .join("/");
        for (method, operation) in operations.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let Some(needed) = operation["security"][0]["token"][0].as_str() else {
                assert!(OPEN.contains(&template.as_str()), "{method} {template} needs no token");
                continue;
            };
            for token in [None, Some(revoked), Some(&forged)] {
                assert_eq!(status(&method, &path, token), 401, "{method} {template}");
            }
            for lesser in
                SCOPES.into_iter().take_while(|scope| *scope != needed && (needed, *scope) != ("flows", "owner"))
            {
                assert_eq!(
                    status(&method, &path, Some(&kcap.token(lesser))),
                    403,
                    "{method} {template} with a {lesser} token"
                );
            }
            let records = ["/api/ingest", "/hooks/", "/hubs/", "/api/me/", "/api/events", "/api/limits"]
                .iter()
                .any(|start| template.starts_with(start));
            assert!(
                needed != "record" || records || template.ends_with("/last-line"),
                "a record token may call {method} {template}"
            );
            walked += 1;
        }
    }
    assert!(walked > 30, "only {walked} routes are documented");
    assert_eq!(status(&Method::GET, "/api/openapi.json", None), 401);
}

#[test]
fn another_host_name_or_origin_is_refused_even_with_a_token() {
    let kcap = Installation::new();
    let status = |name, value: &str| {
        http::send(kcap.request(Method::GET, "/api/status").bearer_auth(kcap.token("owner")).header(name, value)).0
    };
    assert_eq!(status(header::ORIGIN, &kcap.url()), 200);
    assert_eq!(status(header::HOST, "LocalHost:80"), 200);
    for origin in ["https://example.com", "null", "http://127.0.0.1:1"] {
        assert_eq!(status(header::ORIGIN, origin), 403, "{origin}");
    }
    for host in ["example.com", "localhost.example.com", "127.0.0.1@example.com"] {
        assert_eq!(status(header::HOST, host), 403, "{host}");
    }
}

#[test]
fn a_sign_in_link_works_once_and_its_cookie_alone_changes_nothing() {
    let kcap = Installation::new();
    let link = kcap.run(&["local", "open", "--print"]);
    let (status, headers, _) = http::send(http::request(Method::GET, link.trim()));
    assert_eq!(status, 303);
    let cookie = headers[header::SET_COOKIE].to_str().unwrap().split(';').next().unwrap();
    let secret = headers[header::LOCATION].to_str().unwrap().strip_prefix("/#secret=").unwrap();
    assert!(!http::send(http::request(Method::GET, link.trim())).1.contains_key(header::SET_COOKIE));

    let new_token = |secret: &str| {
        let request =
            kcap.request(Method::POST, "/api/tokens").header(header::COOKIE, cookie).header("x-kcap-secret", secret);
        http::send(request.json(&json!({ "name": "mine", "scope": "owner" }))).0
    };
    assert_eq!(http::send(kcap.request(Method::GET, "/api/status").header(header::COOKIE, cookie)).0, 200);
    assert_eq!((new_token(""), new_token("guess"), new_token(secret)), (403, 403, 200));
    // Any other server on this machine is sent the cookie.
    let stolen = cookie.split_once('=').unwrap().1;
    assert_eq!(http::send(kcap.request(Method::GET, "/api/status").bearer_auth(stolen)).0, 401);
}

#[test]
fn every_refusal_is_json_that_names_its_cause() {
    let kcap = Installation::new();
    for (path, status, cause) in [
        ("/api/sessions/listing?limit=many", 400, "limit"),
        ("/api/sessions/listing?title=%00", 400, "U+0000"),
        ("/api/sessions/listing?cursor=x", 400, "cursor"),
        ("/api/usage?tz=Mars/Olympus", 400, "time zone"),
        ("/api/sessions/abc/turns", 404, "no session abc"),
        ("/api/nothing", 404, "no such route"),
    ] {
        let (got, body): (u16, Value) = kcap.get(path);
        assert!(
            got == status && body["message"].as_str().is_some_and(|message| message.contains(cause)),
            "{path}: {got} {body}"
        );
    }
}
