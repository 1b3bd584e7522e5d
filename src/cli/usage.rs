//! Reads the arguments, with better messages than clap's own for two common slips.

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, CommandFactory, FromArgMatches};
use floodmark_words::unknown_word;

use super::Cli;

const TASKS: [(&str, &[&str]); 6] = [
    ("Test a system", &["run", "hunt", "audit", "heal"]),
    ("Understand a failure", &["replay", "shrink", "check", "report", "convert"]),
    ("Compare strategies, settings or builds", &["compare", "explore"]),
    ("Run campaigns", &["nightly", "merge"]),
    ("Set up", &["doctor", "setup", "list", "completions"]),
    ("Run the built-in log by hand", &["cluster", "node"]),
];

/// The whole command line's grammar. In it, `-1` after a flag is a value that is out of range, and
/// not an unknown flag.
pub(super) fn grammar() -> clap::Command {
    let lenient = |arg: Arg| {
        let takes_values = arg.get_action().takes_values();
        arg.allow_negative_numbers(takes_values)
    };
    let grammar = Cli::command().mut_subcommands(|command| command.mut_args(lenient));
    let template =
        format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{{after-help}}", by_task(&grammar));
    grammar.help_template(template)
}

/// The commands for `--help`, grouped by task. clap itself has one heading for all of them.
fn by_task(grammar: &clap::Command) -> String {
    let heading = grammar.get_styles().get_header();
    let literal = grammar.get_styles().get_literal();
    let mut text = String::new();
    for (task, names) in TASKS {
        text += &format!("{heading}{task}:{heading:#}\n");
        for command in names.iter().filter_map(|name| grammar.find_subcommand(name)) {
            let name = command.get_name();
            let about = command.get_about().cloned().unwrap_or_default();
            text += &format!("  {literal}{name:<13}{literal:#}{about}\n");
        }
        text.push('\n');
    }
    text + &format!("{heading}Options:{heading:#}\n{{options}}")
}

pub(super) fn shown(parent: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    parent.get_subcommands().filter(|command| !command.is_hide_set())
}

/// Reads the arguments. It exits if they are wrong, or ask for help.
pub(super) fn parse() -> Cli {
    let parsed = grammar().try_get_matches().and_then(|found| Cli::from_arg_matches(&found));
    parsed.unwrap_or_else(|error| {
        // clap suggests nothing for a slip in a short word, such as `rnu`.
        let word = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
        let is_first = |word: &String| std::env::args_os().nth(1).is_some_and(|it| it == **word);
        match word.filter(is_first) {
            Some(word) if error.get(ContextKind::SuggestedSubcommand).is_none() => {
                let mut grammar = grammar();
                let names = shown(&grammar).map(clap::Command::get_name);
                let message = unknown_word("command", &word, names);
                grammar.error(ErrorKind::InvalidSubcommand, message).exit()
            }
            _ => error.exit(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_examples(command: &clap::Command, name: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> =
            help.lines().map(str::trim).filter(|line| line.starts_with("floodmark ")).collect();
        assert!(examples.iter().any(|line| line.starts_with(name)), "`{name}` has no example");
        for example in examples {
            let words = example.split_whitespace().take_while(|word| *word != ">");
            if let Err(error) = grammar().try_get_matches_from(words) {
                panic!("{example}\n{error}");
            }
        }
        for inner in shown(command) {
            check_examples(inner, &format!("{name} {}", inner.get_name()));
        }
    }

    #[test]
    fn each_command_is_under_one_task() {
        let grammar = grammar();
        let mut listed: Vec<_> =
            TASKS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        let mut all: Vec<_> = shown(&grammar).map(clap::Command::get_name).collect();
        listed.sort_unstable();
        all.sort_unstable();
        assert_eq!(listed, all);
    }

    #[test]
    fn each_command_has_examples_that_parse() {
        grammar().debug_assert();
        check_examples(&grammar(), "floodmark");
    }
}
