//! Reading the scripts that the sample sessions are made from.
//!
//! `# REPOSITORY BRANCH TITLE` starts a story. Each step is a sign and a line, and the indented lines after it are its
//! body: `>` a prompt, `.` a reply, `~` thinking, `$` a command and its output, `!` one that fails, `r` a file read,
//! `g` a search, `e` an edit with its diff, `?` a question, `=` a compaction, `@` a subagent whose body is its steps.

#[derive(Debug, Clone)]
pub struct Step {
    pub sign: char,
    pub line: String,
    pub body: String,
}

impl Step {
    pub fn text(&self) -> String {
        format!("{}\n{}", self.line, self.body).trim_end().to_owned()
    }

    /// An edit's text before (`-`) or after (`+`).
    pub fn side(&self, mark: char) -> String {
        self.body.lines().filter_map(|line| line.strip_prefix([mark, ' '])).map(|line| format!("{line}\n")).collect()
    }
}

#[derive(Debug, Clone)]
pub struct Story {
    pub repo: String,
    pub branch: String,
    pub title: String,
    pub steps: Vec<Step>,
}

pub fn steps(script: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for line in script.lines() {
        match (line.chars().next(), steps.last_mut()) {
            (None | Some(' '), Some(step)) => step.body.extend([line.get(2..).unwrap_or_default(), "\n"]),
            (Some(sign), _) => steps.push(Step { sign, line: line[1..].trim().into(), body: String::new() }),
            (None, None) => {}
        }
    }
    steps.iter_mut().for_each(|step| step.body.truncate(step.body.trim_end().len()));
    steps
}

pub fn stories(script: &str) -> Vec<Story> {
    let story = |steps: &[Step]| {
        let mut heading = steps[0].line.splitn(3, ' ').map(str::to_owned);
        Some(Story {
            repo: heading.next()?,
            branch: heading.next()?,
            title: heading.next()?,
            steps: steps[1..].to_vec(),
        })
    };
    steps(script).chunk_by(|_, next| next.sign != '#').filter_map(story).collect()
}
