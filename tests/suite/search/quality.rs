//! The search-quality benchmark, with the built-in model. Run it with `--nocapture` for its table.

use std::collections::BTreeMap;

use super::{meaning::wait_for_vectors, numbers, search};
use crate::support::{
    installation::Installation,
    transcripts::{Claude, import},
};

const MODES: [&str; 3] = ["keyword", "semantic", "hybrid"];

struct Question {
    kind: &'static str,
    text: &'static str,
    session: u32,
}

fn read() -> (Vec<Claude>, Vec<Question>) {
    let (mut sessions, mut questions) = (Vec::new(), Vec::new());
    for (number, block) in (1..).zip(include_str!("quality.txt").split("\n\n").skip(1)) {
        let (mut session, mut command) = (Claude::new(number), "");
        for (mark, text) in block.lines().map(|line| line.split_once(' ').unwrap()) {
            match mark {
                "U" => session = session.prompt(text),
                "A" => session = session.reply(text),
                "$" => command = text,
                ">" => session = session.shell(command, text),
                "!" => session = session.failing_shell(command, text),
                _ => questions.push(Question { kind: mark.strip_prefix('?').unwrap(), text, session: number }),
            }
        }
        sessions.push(session);
    }
    (sessions, questions)
}

#[test]
fn hybrid_ranks_at_least_as_well_as_keywords_or_meaning_alone() {
    let kcap = Installation::with_flags(&["--builtin-embeddings", "--skip-harnesses", "--skip-import"]);
    let (sessions, questions) = read();
    assert!(questions.len() >= 100);
    sessions.into_iter().for_each(|session| drop(session.save(&kcap)));
    import(&kcap);
    wait_for_vectors(&kcap);

    // For each group of questions: how many there are, and how many each mode answers with the right session first.
    let mut table: BTreeMap<&str, (usize, [usize; 3])> = BTreeMap::new();
    for question in &questions {
        let firsts = MODES.map(|mode| {
            let answer = search(&kcap, &[("q", question.text), ("mode", mode), ("limit", "1")]);
            assert_eq!(answer["mode"], mode, "{}", answer["notice"]);
            usize::from(numbers(&answer) == [question.session])
        });
        let exact = matches!(question.kind, "identifier" | "error").then_some("(exact)");
        for group in [question.kind, "(all)"].into_iter().chain(exact) {
            let (count, right) = table.entry(group).or_default();
            *count += 1;
            right.iter_mut().zip(firsts).for_each(|(right, first)| *right += first);
        }
    }
    println!("{:12} {:>7} {:>8} {:>8} {:>8}", "", "queries", MODES[0], MODES[1], MODES[2]);
    for (group, (count, [keyword, semantic, hybrid])) in &table {
        println!("{group:12} {count:7} {keyword:8} {semantic:8} {hybrid:8}");
    }
    for group in ["(all)", "(exact)"] {
        let [keyword, semantic, hybrid] = table[group].1;
        assert!(hybrid >= keyword && hybrid >= semantic, "{group}: {:?}", table[group]);
    }
}
