//! Secrets that announce themselves with a prefix. How random the rest looks does not matter.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use regex::Regex;

use super::{Secret, is_placeholder, private_key};
use crate::json::backslashes_before;

/// A label, the prefixes that start a candidate, and the pattern from the prefix on. A pattern's group, if it has
/// one, is the secret. No secret holds a double quote or a backslash.
#[rustfmt::skip]
const RULES: &[(&str, &[&str], &str)] = &[
    ("github_token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], r"gh[a-z]_[A-Za-z0-9]{30,}"),
    ("github_token", &["github_pat_"], r"github_pat_\w{30,}"),
    ("gitlab_token", &["glpat-", "glrt-", "gldt-"], r"gl[a-z]+-[\w-]{20,}(?:\.[a-z0-9]{2}\.[a-z0-9]{9})?"),
    ("anthropic_key", &["sk-ant-"], r"sk-ant-[\w-]{20,}"),
    ("api_key", &["sk-"], r"sk-(?:(?:proj|svcacct|admin|or-v1|lf)-[\w-]{20,}|[A-Za-z0-9]{32,})"),
    ("stripe_key", &["sk_live_", "sk_test_", "rk_live_", "whsec_"], r"(?:[sr]k_[a-z]{4}_|whsec_)[A-Za-z0-9]{16,}"),
    ("aws_key", &["AKIA", "ASIA"], r"A[KS]IA[A-Z0-9]{16}\b"),
    ("google_key", &["AIza"], r"AIza[\w-]{35,}"),
    ("google_token", &["ya29.", "GOCSPX-"], r"(?:ya29\.(?:c\.)?|GOCSPX-)[\w-]{20,}"),
    ("slack_token", &["xox", "xapp-"], r"(?:xox[abcdeoprs]|xapp)-[0-9A-Z][A-Za-z0-9-]{14,}"),
    ("webhook", &["hooks.slack.com/"], r"hooks\.slack\.com/[a-z]+/([A-Za-z0-9/]{24,})"),
    ("webhook", &["discord.com/api/webhooks/"], r"discord\.com/api/webhooks/\d+/([\w-]{30,})"),
    ("npm_token", &["npm_"], r"npm_[A-Za-z0-9]{36,}"),
    ("pypi_token", &["pypi-"], r"pypi-Ag[\w-]{40,}"),
    ("huggingface_token", &["hf_"], r"hf_[A-Za-z0-9]{30,}"),
    ("supabase_key", &["sb_secret_", "sbp_"], r"sb_secret_[\w-]{20,}|sbp_[A-Za-z0-9]{36,}"),
    ("sendgrid_key", &["SG."], r"SG\.[\w-]{20,24}\.[\w-]{39,}"),
    ("docker_token", &["dckr_pat_"], r"dckr_pat_[\w-]{20,}"),
    ("digitalocean_token", &["dop_v1_"], r"dop_v1_[A-Za-z0-9]{40,}"),
    ("shopify_token", &["shpat_", "shpss_"], r"shp[a-z]{2}_[A-Za-z0-9]{32,}"),
    ("vault_token", &["hvs."], r"hvs\.[\w-]{24,}"),
    ("age_key", &["AGE-SECRET-KEY-"], r"AGE-SECRET-KEY-[A-Z0-9]{40,}"),
    ("atlassian_token", &["ATATT3"], r"ATATT3[\w=-]{40,}"),
    ("sentry_token", &["sntry"], r"sntry[su]_[\w+/=]{40,}"),
    ("api_key", &["gsk_", "xai-", "pplx-", "lin_api_", "ntn_", "glsa_"], r"[a-z]+(?:_api_|[_-])[A-Za-z0-9]{32,}\w*"),
    ("api_key", &["tskey-", "PMAK-"], r"(?:tskey-[a-z]+|PMAK)-[A-Za-z0-9-]{24,}"),
    ("jwt", &["eyJ"], r"eyJ[\w-]{8,}\.ey[\w-]{8,}\.[\w-]*"),
    ("authorization", &["Bearer "], r"Bearer ([\w.~+/-]{8,}\d[\w.~+/-]{7,}=*|[\w.~+/-]{0,7}\d[\w.~+/-]{15,}=*)"),
    ("password", &["--password "], r#"--password '?([[:graph:]--[-'"\\<\[]][[:graph:]--['"\\`]]*\d[[:graph:]--['"\\`]]*)"#),
    ("secret", &["--token ", "--api-key "], r"--[a-z-]+ '?(\w[\w.+/=-]{15,})"),
    ("password", &["curl -u "], r#"curl -u (?:'|\\+")?[\w.@-]+:([[:graph:]--['"\\`]]{4,})"#),
    ("password", &["-u ", "--user "], r#"-[a-z-]+ (?:'|\\+")?[\w.@-]+:(\d*[[:graph:]--['"\\`/0-9]][[:graph:]--['"\\`]]*\d[[:graph:]--['"\\`]]*)"#),
];

const PRIVATE_KEY: &str = "-----BEGIN ";

/// A run of base64 this long is an image or a signature, in which any short prefix turns up by chance.
const BLOB_LENGTH: usize = 256;

struct Matcher {
    prefixes: AhoCorasick,
    /// The index in [`RULES`] of each prefix. [`PRIVATE_KEY`] has none.
    rules: Vec<Option<usize>>,
}

/// A search is as slow as its shortest prefix is common, so the few of three bytes have one of their own.
static MATCHERS: LazyLock<[Matcher; 2]> =
    LazyLock::new(|| [Matcher::of(|prefix| prefix.len() > 3), Matcher::of(|prefix| prefix.len() <= 3)]);

/// Compiled on first use, since most records need none.
static PATTERNS: [OnceLock<Regex>; RULES.len()] = [const { OnceLock::new() }; RULES.len()];

pub fn find(text: &str, secrets: &mut Vec<Secret>) {
    MATCHERS.iter().for_each(|matcher| matcher.find(text, secrets));
}

impl Matcher {
    fn of(is_wanted: fn(&str) -> bool) -> Self {
        let all = RULES.iter().enumerate();
        let all = all.flat_map(|(rule, (_, prefixes, _))| prefixes.iter().map(move |prefix| (*prefix, Some(rule))));
        let (prefixes, rules): (Vec<_>, _) =
            all.chain([(PRIVATE_KEY, None)]).filter(|(prefix, _)| is_wanted(prefix)).unzip();
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::DFA));
        Self { prefixes: builder.build(prefixes).expect("the prefixes are few and short"), rules }
    }

    fn find(&self, text: &str, secrets: &mut Vec<Secret>) {
        let mut scanned = 0;
        for prefix in self.prefixes.find_iter(text) {
            let start = prefix.start();
            if start < scanned {
                continue;
            }
            let Some(rule) = self.rules[prefix.pattern().as_usize()] else {
                scanned = private_key::find(text, prefix.end(), secrets);
                continue;
            };
            if !starts_word(text.as_bytes(), start) {
                continue;
            }
            let (label, _, pattern) = RULES[rule];
            let compile = || Regex::new(&format!("(?-u)^(?:{pattern})")).expect("the rules are tested");
            if let Some(found) = PATTERNS[rule].get_or_init(compile).captures(&text[start..])
                && let Some(secret) = found.iter().flatten().last()
            {
                scanned = start + secret.end();
                if !is_placeholder(secret.as_str()) {
                    secrets.push(Secret { span: start + secret.start()..scanned, label });
                }
            }
        }
    }
}

fn starts_word(bytes: &[u8], start: usize) -> bool {
    match bytes[..start] {
        [.., b'\\'] => backslashes_before(bytes, start).is_multiple_of(2),
        [.., b'+' | b'/' | b'-' | b'_'] => !is_in_blob(bytes, start),
        // An escape, a percent-encoded byte or a terminal's colour code ends in a letter or digit, but is no word.
        [.., b'\\', b'n' | b'r' | b't' | b'b' | b'f'] | [.., b'\\', b'u', _, _, _, _] => true,
        [.., b'%', b'2' | b'3', _] | [.., b'[' | b';' | b'0'..=b'9', b'0'..=b'9' | b'[', b'm'] => {
            !is_in_blob(bytes, start)
        }
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

fn is_in_blob(bytes: &[u8], at: usize) -> bool {
    let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
    let before = bytes[..at].iter().rev().take(BLOB_LENGTH).take_while(is_base64).count();
    // A lone sign ahead of a long token is a diff's.
    before > 2 && before + bytes[at..].iter().take(BLOB_LENGTH).take_while(is_base64).count() >= BLOB_LENGTH
}
