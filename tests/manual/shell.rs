//! Checks shell commands without carrying them out.

use std::process::Command;

use wasmill_tests::{Job, Project, repository};

use crate::{CheckResult, assert_refused, check_result, schema};

/// Words after which another command starts.
const SEPARATORS: [&str; 8] = ["&&", "||", "|", "&", ";", "--", "do", "then"];
/// Folders of the repository that a command may name.
const FOLDERS: [&str; 4] = ["examples/", "guest-sdk/", "scripts/", "tests/"];

/// The commands of a `console` block, each with the output that is shown for it.
pub fn exchanges(console: &str) -> Result<Vec<(String, String)>, String> {
    let mut exchanges = Vec::<(String, String)>::new();
    for line in console.split_inclusive('\n') {
        match (line.strip_prefix("$ "), exchanges.last_mut()) {
            (Some(command), _) => exchanges.push((command.to_owned(), String::new())),
            (None, Some((command, _))) if command.ends_with("\\\n") => *command += line,
            (None, Some((_, output))) => *output += line,
            (None, None) => return Err("a `console` block starts with `$ `".to_owned()),
        }
    }
    Ok(exchanges)
}

pub fn check(script: &str) -> CheckResult {
    let mut bash = Command::new("bash");
    bash.args(["-n", "-c", script]);
    check_result(Job::spawn(bash).wait())?;
    commands(script).iter().try_for_each(|words| {
        check_command(words).map_err(|mistake| format!("`{}`: {mistake}", words.join(" ")))
    })
}

/// The words of each simple command, less its variables and redirections.
fn commands(script: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    let mut pending = String::new();
    for line in script.replace("\\\n", " ").replace("; ", " ; ").split_inclusive('\n') {
        pending += line;
        // A quote may run over several lines.
        let Some(words) = shlex::split(&pending) else { continue };
        pending.clear();
        commands.extend(words.split(|word| SEPARATORS.contains(&word.as_str())).map(|command| {
            let words = command.iter().skip_while(|word| word.contains('='));
            words.take_while(|word| !word.trim_start_matches('2').starts_with(['<', '>'])).cloned().collect()
        }));
    }
    commands
}

fn check_command(words: &[String]) -> CheckResult {
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let is_ours =
        |word: &str| FOLDERS.iter().any(|folder| word.starts_with(folder)) && !word.contains(['$', ' ']);
    if let Some(path) = words.iter().find(|word| is_ours(word) && !repository("").join(word).exists()) {
        return Err(format!("the repository has no {path}"));
    }
    match words[..] {
        ["sh" | "bash", "-c", script, ..] => check(script),
        ["make", ref args @ ..] => make(args),
        ["cargo", ref args @ ..] => args.windows(2).try_for_each(|pair| match pair[0] {
            "--bench" | "--test" | "--bin" => cargo_target(&pair[0][2..], pair[1]),
            _ => Ok(()),
        }),
        [program, ref args @ ..] if program.rsplit('/').next() == Some("wasmill") => wasmill(args),
        _ => Ok(()),
    }
}

fn make(args: &[&str]) -> CheckResult {
    let makefile = std::fs::read_to_string(repository("Makefile")).unwrap();
    args.iter().try_for_each(|arg| match arg.split_once('=') {
        Some(("ONLY", bench)) if makefile.contains(&format!("$(filter {bench},$(ONLY))")) => Ok(()),
        Some(("ONLY", bench)) => cargo_target("bench", bench),
        None if !arg.starts_with('-') && !makefile.contains(&format!("\n{arg}:")) => {
            Err(format!("the Makefile has no target {arg}"))
        }
        _ => Ok(()),
    })
}

fn cargo_target(kind: &str, name: &str) -> CheckResult {
    let declaration = format!("[[{kind}]]\nname = \"{name}\"");
    let declares = |path| std::fs::read_to_string(repository(path)).unwrap().contains(&declaration);
    let is_declared = declares("tests/Cargo.toml");
    if is_declared { Ok(()) } else { Err(format!("no package has the {kind} {name}")) }
}

/// Runs the command where it finds nothing to act on, to see whether it gets past its arguments.
fn wasmill(args: &[&str]) -> CheckResult {
    for setting in args.windows(2).filter(|pair| pair[0] == "--set").map(|pair| pair[1]) {
        if !setting.split_once('=').is_some_and(|(key, _)| schema::has_key(key)) {
            return Err(format!("{setting} sets no key of the manifest"));
        }
    }
    let leads_out = |arg: &str| arg.contains("://") || arg.contains("..") || arg.starts_with('/');
    let args: Vec<_> = args.iter().map(|&arg| if leads_out(arg) { "elsewhere" } else { arg }).collect();
    let project = Project::new("");
    std::fs::remove_file(project.path("pipeline.toml")).unwrap();
    let outcome = project.wasmill(&args);
    let is_refused = ["try '--help'", "Usage:"].iter().any(|words| outcome.stderr.contains(words));
    if is_refused || !matches!(outcome.status, Some(0..=2)) { Err(outcome.stderr) } else { Ok(()) }
}

#[test]
fn a_wrong_command_is_found() {
    let scripts = [
        ("echo 'unclosed", "unexpected EOF"),
        ("wasmill launch a.toml", "unrecognized subcommand"),
        ("cd a && A=1 target/release/wasmill run a.toml \\\n --frsh > log", "--frsh"),
        ("wasmill savepoint a.toml", "<SAVEPOINT>"),
        ("wasmill run a.toml --fresh --from b", "cannot be used with"),
        ("wasmill new a --lang cobol", "unknown language"),
        ("wasmill run a.toml --set sources.a.time.max_dely=1s", "sets no key"),
        ("tests/services kafka -- sh -c 'for a in b; do\n wasmill chek $a\ndone'", "chek"),
        ("wasmill run examples/absent/pipeline.toml", "the repository has no"),
        ("make everything", "no target everything"),
        ("make bench ONLY=absent", "the bench absent"),
        ("cargo test --test absent", "the test absent"),
    ];
    scripts.into_iter().for_each(|(script, why)| assert_refused(check(script), why));
}
