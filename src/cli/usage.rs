//! Reads the arguments, with better messages than clap's own for two common slips.

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, CommandFactory, FromArgMatches};
use floodmark_words::unknown_word;

use super::Cli;

/// `-1` after a flag is a value that is out of range, and not an unknown flag.
pub(super) fn grammar() -> clap::Command {
    let lenient = |arg: Arg| {
        let takes_values = arg.get_action().takes_values();
        arg.allow_negative_numbers(takes_values)
    };
    Cli::command().mut_subcommands(|command| command.mut_args(lenient))
}

pub(super) fn shown(parent: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    parent.get_subcommands().filter(|command| !command.is_hide_set())
}

/// Exits if the arguments are wrong, or ask for help.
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
    fn each_command_has_examples_that_parse() {
        grammar().debug_assert();
        check_examples(&grammar(), "floodmark");
    }
}
