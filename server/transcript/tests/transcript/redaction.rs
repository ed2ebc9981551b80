//! Redaction. Every secret here is made up, and the tokens are put together at run time so that scanners pass them.

use std::borrow::Cow;

use kcap_transcript::redact::{self, Redactor};
use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::properties::seeded;

/// `text` in a record, inside `depth` further levels of JSON in a string.
fn nested(text: &str, depth: usize) -> String {
    (0..=depth).fold(text.to_owned(), |inner, _| json!({"text": inner, "n": 1}).to_string())
}

fn assert_becomes(text: &str, expected: &str) {
    assert_eq!(redact::text(text), expected);
    for depth in 0..3 {
        assert_eq!(redact::record(&nested(text, depth)), nested(expected, depth));
    }
}

#[test]
fn a_known_prefix_is_enough_however_regular_the_rest() {
    #[rustfmt::skip]
    let tokens = [
        ("ghp_", 36, "github_token"), ("github_pat_", 60, "github_token"), ("glpat-", 20, "gitlab_token"),
        ("sk-ant-api03-", 400, "anthropic_key"), ("sk-proj-", 48, "api_key"), ("sk_live_", 24, "stripe_key"),
        ("AKIA", 16, "aws_key"), ("AIza", 35, "google_key"), ("ya29.", 40, "google_token"), ("xoxb-", 30, "slack_token"),
        ("npm_", 36, "npm_token"), ("pypi-Ag", 60, "pypi_token"), ("hf_", 34, "huggingface_token"),
        ("sb_secret_", 30, "supabase_key"), ("SG.QQQQQQQQQQQQQQQQQQQQQQ.", 43, "sendgrid_key"),
        ("dckr_pat_", 27, "docker_token"), ("dop_v1_", 64, "digitalocean_token"), ("shpat_", 32, "shopify_token"),
        ("hvs.", 30, "vault_token"), ("AGE-SECRET-KEY-", 59, "age_key"), ("ATATT3", 60, "atlassian_token"),
        ("sntrys_", 60, "sentry_token"), ("gsk_", 52, "api_key"), ("lin_api_", 40, "api_key"),
        ("tskey-auth-", 40, "api_key"), ("eyJQQQQQQQQQ.eyJQQQQQQQQQ.", 20, "jwt"),
    ];
    for (prefix, length, label) in tokens {
        for before in ["", "a\n", "-", "x=", "\u{1b}[0m", "鍵"] {
            assert_becomes(
                &format!("{before}{prefix}{} z", "Q".repeat(length)),
                &format!("{before}[REDACTED:{label}] z"),
            );
        }
    }
}

#[test]
fn a_secret_is_found_by_its_place() {
    for (template, secret, label) in [
        ("DB_PASSWORD=@@\nPORT=1", "limpet", "password"),
        ("a\nPOSTGRES_PASSWORD: @@\n", "limpetshell", "password"),
        ("password: @@\n", "limpet42", "password"),
        ("Server=x;Password=@@;Port=1", "limpet42", "password"),
        (r#"password = "@@";"#, r#"lim\"pet"#, "password"),
        (r#"{"password": "@@", "user": "u"}"#, "limpet", "password"),
        ("env['API_KEY'] = '@@'", "aaaa1111bbbb", "secret"),
        ("aws_secret_access_key = @@", "aaaa1111/bbbb+2222", "secret"),
        ("https://h.test/?access_token=@@&a=1", "aaaa1111bbbb", "secret"),
        ("redis://:@@@h.test:1/0", "p@ss", "password"),
        ("-H 'Authorization: Basic @@'", "dTpsaW1wZXQ=", "authorization"),
        (r#"{"auths": {"h.test": {"auth": "@@"}}}"#, "dTpsaW1wZXQ=", "authorization"),
        ("//h.test/:_auth=@@\n", "bWU6bGltcGV0", "authorization"),
        ("  basicAuth: @@\n", "OmxpbXBldAo=", "authorization"),
        ("auth=token=@@", "aaaa1111bbbb", "secret"),
        (".dockerconfigjson: @@\n", "eyJhdXRocyI6eyJoLnRlc3QiOnt9fX0=", "authorization"),
        (".dockerconfigjson: @@\n", "ewoJImF1dGhzIjogewoJCSJoLnRlc3QiOiB7fQoJfQp9", "authorization"),
        ("send Bearer @@ now", "aaaaaaaaaa1111111111", "authorization"),
        ("Cookie: @@\nHost: h", "sid=aaaaaaaa; b=2", "cookie"),
        ("login --password @@ -v", "limpet42", "password"),
        ("login --token @@", "aaaa1111bbbb2222", "secret"),
        ("curl -u me:@@ h.test", "limpet", "password"),
        ("curl -s h.test -u me:@@", "limpet42", "password"),
        ("curl -X POST --user 'me:@@' h.test", "limpet42", "password"),
        ("AWS_SECRET_ACCESS_KEY=@@\n", "/aaaaAAAA1111/bbbbBBBB2222", "secret"),
        (r#"{"SecretAccessKey": "@@"}"#, "/aaaaAAAA1111/bbbbBBBB2222", "secret"),
        ("DB_PASSWORD=@@\n", "lim(pet!42", "password"),
        ("hooks.slack.com/services/@@", "T0000000/B0000000/QQQQQQQQQQ", "webhook"),
        ("discord.com/api/webhooks/1/@@", &"Q".repeat(40), "webhook"),
    ] {
        assert_becomes(
            &template.replacen("@@", secret, 1),
            &template.replacen("@@", &format!("[REDACTED:{label}]"), 1),
        );
    }
    assert_eq!(redact::record(r#"{"password":"limpet"}"#), r#"{"password":"[REDACTED:password]"}"#);
    assert_eq!(redact::record(r#"{broken password="limpet""#), r#"{broken password="[REDACTED:password]""#);
}

#[test]
fn a_private_key_goes_whole_cut_short_or_split_over_a_diff() {
    let (begin, line, end) = ("-----BEGIN EC PRIVATE KEY-----", "Qk".repeat(32), "-----END EC PRIVATE KEY-----");
    assert_becomes(
        &format!("{begin}\n{line}\n{line}\nQk==\n{end}"),
        &format!("{begin}\n[REDACTED:private_key]\n{end}"),
    );
    for record in [json!([begin, line, line, end]).to_string(), nested(&format!("1\t{begin}\n2\t{line}\n3\t{line}"), 0)]
    {
        let redacted = redact::record(&record);
        assert!(!redacted.contains("Qk") && serde_json::from_str::<Value>(&redacted).is_ok(), "{redacted}");
    }
}

#[test]
fn ordinary_code_and_base64_are_left_alone_and_not_copied() {
    let image = format!("{0}/AIza{0}", "Qk".repeat(200));
    for text in [
        "if password == \"letmein1\" {",
        "password: String,",
        "let token = lexer.next_token2();",
        "password=password",
        "token: Sha256TokenKind,",
        "API_KEY=$API_KEY",
        "API_KEY=<paste here>",
        "secret: ${{ secrets.A1 }}",
        "max_tokens: 4096",
        "\"next-auth\": \"5.0.0-beta.25\", auth: OAuth2Client, auth = authenticate",
        "PWD=/home/me",
        "SSH_KEY=/Users/Me2/Documents/keys/deploy",
        "docker run -u 1000:1000 app",
        "print(\"password: \", name, \"x\")",
        "Enter a password: ",
        "Authorization: Bearer ${token}",
        "postgres://u:${PASS}@h/db",
        "http://h.test:8080/a@b",
        "task-list-of-everything-that-is-left",
        "\"next_page_token\": \"aaaa1111bbbb2222\"",
        "TOKEN_KEY = \"auth_token_storage\"",
        "-----BEGIN PRIVATE KEY----- opens a key",
        "\"password\": \"Enter your password\"",
        "SECRET_KEY = os.environ[\"SECRET_KEY\"]",
        &image,
    ] {
        assert_becomes(text, text);
        assert!(matches!(redact::record(&nested(text, 0)), Cow::Borrowed(_)));
    }
}

#[test]
fn a_users_pattern_sees_decoded_values_and_never_breaks_the_record() {
    let redactor = Redactor::with_patterns([r#"é"\d+"#, "pin (?<secret>.*)", "ACT"]).unwrap();
    let once = redactor.record(r#"{"ACT":"\u00e9\"12 z","b":["pin 7"],"n":1}"#);
    assert_eq!(once, r#"{"ACT":"[REDACTED:custom] z","b":["pin [REDACTED:custom]"],"n":1}"#);
    assert_eq!(redactor.record(&once), once);
    assert!(Redactor::with_patterns(["("]).unwrap_err().to_string().contains("\"(\""));
}

fn tricky_text() -> impl Strategy<Value = String> {
    #[rustfmt::skip]
    let pieces = select(vec![
        "password", "API_KEY", "Authorization", "Cookie", "Bearer ", "auth", "dTpsaW1wZXQ", "=", ":", ": ", "\"", "'", "\\", "\n", " ", ";", ",", "]",
        "://", "@", "/", "é", "\u{1}", "n", "u", "a=", "limpet42limpet42", "ghp_", "eyJ", ".", "-", "curl -u ",
        "QQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQQ", "-----BEGIN PRIVATE KEY-----", "-----END", "password=\"", "password='",
    ]);
    prop::collection::vec(pieces, 0..14).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(10_000))]

    #[test]
    fn a_record_keeps_its_structure(key in tricky_text(), first in tricky_text(), second in tricky_text()) {
        let record = json!([{key: first}, second, 12345678]).to_string();
        let once = redact::record(&record);
        let parsed = serde_json::from_str::<(std::collections::BTreeMap<String, String>, String, i64)>(&once);
        prop_assert!(parsed.is_ok_and(|(fields, _, number)| fields.len() == 1 && number == 12345678), "{once}");
        prop_assert_eq!(redact::record(&once), &*once);
    }

    #[test]
    fn redacting_text_again_changes_nothing(text in tricky_text()) {
        let once = redact::text(&text);
        prop_assert_eq!(redact::text(&once), &*once);
    }

    #[test]
    fn a_token_goes_whatever_surrounds_it(before in tricky_text(), after in tricky_text(), depth in 0..3usize) {
        let record = nested(&format!("{before}\nghp_{} {after}", "Z".repeat(36)), depth);
        prop_assert!(!redact::record(&record).contains("ZZZZ"));
    }
}
