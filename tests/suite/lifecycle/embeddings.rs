//! Setup's choice of an embedding model.

use super::{event, events, server_pid, setup_events};
use crate::support::{
    installation::Installation,
    ollama::{self, Behaviour, Ollama},
};

fn beside(ollama: &Ollama) -> Installation {
    let mut kcap = Installation::bare();
    kcap.set_env("OLLAMA_HOST", ollama.url());
    kcap
}

#[test]
fn running_ollama_is_the_default_and_its_model_is_pulled_once() {
    let ollama = Ollama::start();
    let kcap = beside(&ollama);
    let events = setup_events(&kcap, &[]);
    assert_eq!(event(&events, "embeddings_model_progress")["received"], 500);
    assert_eq!(event(&events, "embeddings_model_ready")["dimensions"], ollama::WIDTH);
    assert_eq!(kcap.status()["embeddings"]["model"], "ollama:mxbai-embed-large");
    assert_eq!(ollama.embedded()[0], "kcap");
    assert!(!setup_events(&kcap, &[]).iter().any(|event| event["event"] == "embeddings_model_pulling"));
}

#[test]
fn change_of_model_restarts_the_server_and_a_failed_change_keeps_the_old_one() {
    let ollama = Ollama::start();
    let kcap = beside(&ollama);
    kcap.setup(&["--embedding-model", "first"]);
    let pid = server_pid(&kcap);

    let skipped = |model| event(&setup_events(&kcap, &["--embedding-model", model]), "embeddings_skipped").clone();
    assert_eq!(skipped(ollama::UNKNOWN_MODEL)["code"], "pull_failed");
    ollama.behave(Behaviour::Failing);
    assert_eq!(skipped("second")["code"], "model_unusable");
    assert_eq!(server_pid(&kcap), pid);

    ollama.behave(Behaviour::Normal);
    let events = setup_events(&kcap, &["--embedding-model", "second"]);
    assert_eq!(event(&events, "embeddings_configured")["replaced_model"], "first");
    assert_eq!(kcap.status()["embeddings"]["model"], "ollama:second");
}

#[test]
fn absent_ollama_does_not_fail_setup() {
    let kcap = Installation::bare();
    let events = setup_events(&kcap, &["--embedding-model", "any"]);
    assert_eq!(event(&events, "embeddings_skipped")["code"], "ollama_not_found");
    assert_eq!(kcap.status()["vectors_state"], "off");
}

#[test]
fn failed_download_does_not_fail_setup() {
    let mut kcap = Installation::bare();
    let runtime = kcap.home().join("runtime");
    // A runtime folder with Postgres and nothing else.
    let fetched = events(&kcap.output(&["local", "fetch", "--no-embeddings", "--json"]));
    let shared = fetched.last().unwrap()["path"].as_str().unwrap();
    std::fs::create_dir(&runtime).unwrap();
    std::os::unix::fs::symlink(format!("{shared}/postgres-18"), runtime.join("postgres-18")).unwrap();
    kcap.set_env("KCAP_RUNTIME_DIR", runtime);
    kcap.set_env("HTTPS_PROXY", ollama::absent());
    let events = setup_events(&kcap, &["--builtin-embeddings"]);
    assert_eq!(event(&events, "embeddings_skipped")["code"], "model_download_failed");
    assert_eq!(kcap.status()["vectors_state"], "off");
}

#[test]
fn builtin_model_is_the_default_without_ollama() {
    let kcap = Installation::bare();
    assert_eq!(event(&setup_events(&kcap, &[]), "embeddings_configured")["provider"], "builtin");
    assert_eq!(kcap.status()["embeddings"]["model"], "builtin:minilm");
}
