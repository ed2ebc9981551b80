//! `kcap config`.

use std::fs;

use serde_json::json;

use crate::support::installation::Installation;

const FILE: &str = ".config/kcap-local/config.toml";

#[test]
fn set_and_unset_keep_the_rest_of_the_file() {
    let kcap = Installation::bare();
    let file = kcap.write(FILE, "# Mine.\nallowed_repos = [\"a/b\"]\n");
    kcap.run(&["config", "set", "excluded_repos", "me/diary, me/taxes"]);
    assert_eq!(kcap.run(&["config", "get", "excluded_repos"]), "me/diary\nme/taxes\n");
    kcap.run(&["config", "unset", "excluded_repos"]);
    assert_eq!(fs::read_to_string(file).unwrap(), "# Mine.\nallowed_repos = [\"a/b\"]\n");
}

#[test]
fn switch_takes_only_true_or_false() {
    let kcap = Installation::bare();
    assert_eq!(kcap.json(&["config", "set", "disable_memory_index", "True", "--json"]), true);
    assert!(kcap.fail(&["config", "set", "disable_memory_index", "maybe"]).contains("true or false"));
}

#[test]
fn folders_are_stored_whole() {
    let kcap = Installation::bare();
    let stored = kcap.json(&["config", "set", "excluded_paths", "~/private", "relative", "--json"]);
    assert_eq!(stored, json!([kcap.home().join("private"), kcap.home().join("relative")]));
}

#[test]
fn misspelt_key_is_refused_and_can_be_removed() {
    let kcap = Installation::bare();
    assert!(kcap.fail(&["config", "set", "exluded_paths", "/x"]).contains("excluded_paths"));
    kcap.write(FILE, "exluded_paths = [\"/x\"]\n");
    assert!(kcap.fail(&["config", "show"]).contains("exluded_paths"));
    kcap.run(&["config", "unset", "exluded_paths"]);
    assert_eq!(kcap.json(&["config", "show", "--json"])["excluded_paths"], json!([]));
}

#[test]
fn file_with_a_bom_and_crlf_reads_as_the_clean_one() {
    let kcap = Installation::bare();
    kcap.write(FILE, "\u{feff}\r\nexcluded_repos = [\"a/b\"]\r\n");
    kcap.run(&["config", "set", "allowed_repos", "c/d"]);
    assert_eq!(kcap.run(&["config", "get", "excluded_repos"]), "a/b\n");
}

#[test]
fn an_exclusion_that_could_match_nothing_is_refused() {
    let kcap = Installation::bare();
    for repo in ["diary", "me/*", "github.com/me/diary", "/work/diary"] {
        assert!(kcap.fail(&["config", "set", "excluded_repos", repo]).contains("owner/name"), "{repo}");
        assert!(kcap.fail(&["import", "--all", "--yes", "--skip-repo", repo]).contains("owner/name"), "{repo}");
    }
    kcap.run(&["config", "set", "excluded_repos", "me/diary,local~/notes,group/team/app,git@example.com:me/taxes.git"]);
    assert!(kcap.fail(&["ignore", "private/*"]).contains("without wildcards"));
    assert_eq!(kcap.run(&["ignore"]), "No folder is ignored.\n");
    for (text, cause) in [
        ("excluded_paths = ['$HOME/private']", "variables"),
        ("allowed_paths = ['']", "is empty"),
        ("cwd_remap = [{ from = '/old', to = '' }]", "empty folder"),
    ] {
        kcap.write(FILE, text);
        assert!(kcap.fail(&["config", "show"]).contains(cause), "{text}");
    }
}

#[test]
fn settings_that_are_a_link_stay_one() {
    let kcap = Installation::bare();
    let (kept, link) = (kcap.write("dotfiles/kcap.toml", ""), kcap.write(FILE, ""));
    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&kept, &link).unwrap();
    kcap.run(&["config", "set", "hosting", "off"]);
    kcap.run(&["config", "set", "hosting_max_live", "3"]);
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(kept).unwrap(), "hosting = false\nhosting_max_live = 3\n");
}
