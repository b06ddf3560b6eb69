//! What the binary says of itself: `--help` and the completions.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

use wasmill_tests::{Job, Project};

use crate::pages::{PAGES, page};
use crate::{assert_none, shell};

/// The `--help` of each command, by its words: `wasmill state get`.
static HELP: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let project = Project::new("");
    let mut helps = BTreeMap::new();
    let mut commands = vec!["wasmill".to_owned()];
    while let Some(command) = commands.pop() {
        let args: Vec<_> = command.split(' ').skip(1).chain(["--help"]).collect();
        let help = project.wasmill(&args).succeeds().stdout;
        let names = section(&help, "Commands:").filter_map(|line| line.split_whitespace().next());
        commands.extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));
        helps.insert(command, help);
    }
    assert!(helps.contains_key("wasmill state get"));
    helps
});

fn section<'a>(help: &'a str, title: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = help.lines().skip_while(move |line| *line != title).skip(1);
    lines.take_while(|line| line.is_empty() || line.starts_with(' '))
}

fn flags(help: &str) -> impl Iterator<Item = &str> {
    section(help, "Options:")
        .filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")))
}

#[test]
fn every_command_has_examples_that_it_takes() {
    assert_none(HELP.iter().filter_map(|(command, help)| {
        let examples = section(help, "Examples:").collect::<Vec<_>>().join("\n");
        let mistake =
            if examples.contains(command) { shell::check(&examples).err()? } else { "no example".into() };
        Some(format!("{command} --help: {mistake}"))
    }));
}

#[test]
fn the_manual_names_every_command_and_flag() {
    let manual = PAGES.iter().filter(|page| page.path.starts_with("docs"));
    let code = manual.flat_map(|page| page.spans.iter().chain(page.blocks.iter().map(|block| &block.text)));
    let words: Vec<_> = code.flat_map(|code| code.split([' ', '\n', '[', ']'])).collect();
    let names = HELP.iter().flat_map(|(command, help)| command.split(' ').chain(flags(help)));
    let missing = names.filter(|name| !words.contains(name) && *name != "--version");
    assert_none(missing.map(|name| format!("no page of the manual names `{name}`")));
}

#[test]
fn the_commands_and_flags_in_the_manuals_text_exist() {
    let pages = PAGES.iter().filter(|page| page.path.starts_with("docs")).chain([page("README.md")]);
    let exists = |span: &str| {
        let words: Vec<_> = span.split([' ', '[', ']']).collect();
        let helps: Vec<_> = match words[..] {
            ["wasmill", command, ..] if !command.starts_with('-') => {
                let command = format!("wasmill {command}");
                HELP.iter()
                    .filter(|(name, _)| format!("{name} ").starts_with(&format!("{command} ")))
                    .collect()
            }
            [first, ..] if first == "wasmill" || first.starts_with("--") => HELP.iter().collect(),
            _ => return true,
        };
        let is_known = |flag: &&str| helps.iter().any(|(_, help)| flags(help).any(|known| known == *flag));
        !helps.is_empty() && words.iter().filter(|word| word.starts_with("--")).all(is_known)
    };
    assert!(!exists("wasmill launch") && !exists("wasmill stop --fresh") && !exists("--quick"));
    assert_none(pages.flat_map(|page| {
        let unknown = page.spans.iter().filter(|span| !exists(span));
        unknown.map(|span| format!("{}: wasmill has no `{span}`", page.path.display()))
    }));
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = Project::new("").wasmill(&["completions", "bash"]).succeeds().stdout;
    let complete = |line: &str| {
        let call = r#"COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _wasmill wasmill "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("{script}\n{call}"), "bash"]).args(line.split(' '));
        Job::spawn(bash).wait().succeeds().stdout
    };
    assert_eq!(complete("wasmill sav"), "savepoint\n");
    assert_eq!(complete("wasmill run a.toml --fr"), "--fresh --from\n");
    assert_eq!(complete("wasmill run a.toml --log-format j"), "json\n");
    assert_eq!(complete("wasmill new a --lang p"), "python\n");
    assert_eq!(complete("wasmill state d"), "dump\n");
}

#[test]
fn each_shell_has_a_script() {
    let project = Project::new("");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(project.wasmill(&["completions", shell]).succeeds().stdout.contains("drop-state"), "{shell}");
    }
    project.wasmill(&["completions", "csh"]).exits(2).says(&["bash", "zsh"]);
}
