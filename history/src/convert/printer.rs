//! Prints values with the punctuation of either JSON or EDN.

use std::fmt::{Display, Write};

use serde_json::Value as Json;

use crate::read::tape::Form;

/// The syntax in which a converted history is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Json,
    Edn,
}

/// A line of output that is being built, in JSON or in EDN.
pub(super) struct Printer {
    pub(super) syntax: Syntax,
    pub(super) text: String,
}

impl Printer {
    pub(super) fn raw(&mut self, text: impl Display) {
        write!(self.text, "{text}").expect("a String takes any text");
    }

    /// Prints a quoted string. Every escape that serde_json writes means the same in EDN.
    pub(super) fn string(&mut self, text: &str) {
        self.raw(Json::from(text));
    }

    /// Prints `name` as a keyword if the syntax is EDN and any reader would take it, and otherwise
    /// as a string.
    pub(super) fn name(&mut self, name: &str) {
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_?!.".contains(&byte));
        match self.syntax {
            Syntax::Edn if is_plain => self.text.extend([":", name]),
            Syntax::Json if is_plain => self.text.extend(["\"", name, "\""]),
            _ => self.string(name),
        }
    }

    /// Begins the next entry of the map that is open.
    pub(super) fn entry(&mut self, name: impl FnOnce(&mut Self)) {
        let (between, after_name) = match self.syntax {
            Syntax::Json => (",", ":"),
            Syntax::Edn => (", ", " "),
        };
        if !self.text.ends_with('{') {
            self.text.push_str(between);
        }
        name(self);
        self.text.push_str(after_name);
    }

    pub(super) fn field(&mut self, name: &str) {
        self.entry(|printer| printer.name(name));
    }

    pub(super) fn list<T>(
        &mut self,
        members: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T),
    ) {
        self.text.push('[');
        for (position, member) in members.into_iter().enumerate() {
            if position > 0 {
                self.text.push(if self.syntax == Syntax::Json { ',' } else { ' ' });
            }
            print(self, member);
        }
        self.text.push(']');
    }

    /// Prints the form in which the checker compares values, so that those that are equal here
    /// are equal for any reader.
    pub(super) fn data(&mut self, form: Form<'_>) {
        self.json(&form.to_json());
    }

    pub(super) fn json(&mut self, json: &Json) {
        match json {
            Json::Null if self.syntax == Syntax::Edn => self.raw("nil"),
            Json::Array(members) => self.list(members, Self::json),
            Json::Object(fields) => {
                self.text.push('{');
                for (name, value) in fields {
                    self.field(name);
                    self.json(value);
                }
                self.text.push('}');
            }
            scalar => self.raw(scalar),
        }
    }
}
