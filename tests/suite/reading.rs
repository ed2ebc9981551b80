//! The commands that people read sessions with.

mod acting;
mod following;
mod listing;

use crate::support::{
    installation::Installation,
    transcripts::{Claude, Codex, import},
};

/// Three sessions, on a terminal of 100 columns. Returns the first, which has most to show.
fn orchard() -> (Installation, Claude) {
    let mut kcap = Installation::new();
    kcap.set_env("COLUMNS", "100");
    let pruning = Claude::new(1)
        .prompt("Why does the pruning job skip the pear trees?")
        .failing_shell("cargo test pruning", "assertion failed: \u{1b}[2Jpears were skipped")
        .edit("/work/orchard/src/prune.rs", "apples()", "apples()\npears()")
        .reply("The job only walked the apple rows. It now walks the pear rows too.")
        .prompt("Run the tests again")
        .shell("cargo test", "12 passed")
        .reply("All twelve pass.")
        .save(&kcap);
    let mut unpriced = Claude::new(2);
    (unpriced.model, unpriced.branch) = ("homegrown-1".into(), "=cmd()".into());
    unpriced.prompt(&"梨の木の剪定について".repeat(8)).reply("Prune in winter, before the frost ends.").save(&kcap);
    Codex::new(3, "/work/cider", "git@example.com:acme/cider.git")
        .turn("Press the pear harvest", "Pressed.")
        .save(&kcap);
    import(&kcap);
    (kcap, pruning)
}
