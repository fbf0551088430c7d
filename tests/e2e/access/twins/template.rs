//! Fills in the braces of `plant.sql` and `phrases.txt`.
//!
//! `{tag: text}` stays only where the tag holds, as on one engine. `{name}` is one of that name's phrases, picked at
//! random. Both nest.

use std::collections::HashMap;

use fastrand::Rng;

/// The tags that hold, and the phrases of each name.
pub struct Templates {
    tags: Vec<&'static str>,
    phrases: HashMap<String, Vec<String>>,
}

impl Templates {
    pub fn new(tags: &[&'static str]) -> Self {
        Self {
            tags: tags.to_vec(),
            phrases: HashMap::new(),
        }
    }

    pub fn add(&mut self, name: &str, phrase: impl ToString) {
        let phrases = self.phrases.entry(name.into()).or_default();
        phrases.push(phrase.to_string());
    }

    /// Adds each line under a `[name]`, unless it is all for other engines.
    pub fn add_file(&mut self, text: &str) {
        let mut name = "";
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            if let Some(heading) = line.strip_prefix('[') {
                name = heading.trim_end_matches(']');
                continue;
            }
            let phrase = self.fill_with(line, &mut |name| format!("{{{name}}}"));
            if !phrase.is_empty() {
                self.add(name, phrase);
            }
        }
    }

    pub fn fill(&self, text: &str, rng: &mut Rng) -> String {
        self.fill_with(text, &mut |name| {
            let phrases = &self.phrases[name];
            self.fill(&phrases[rng.usize(..phrases.len())], rng)
        })
    }

    fn fill_with(&self, mut text: &str, look_up: &mut dyn FnMut(&str) -> String) -> String {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once('{') {
            filled += before;
            let (inside, after) = split_at_closing_brace(rest);
            match inside.split_once(':') {
                None => filled += &look_up(inside),
                Some((tag, body)) if self.tags.contains(&tag) => {
                    filled += &self.fill_with(body.trim_start(), look_up);
                }
                Some(_) => {}
            }
            text = after;
        }
        filled + text
    }
}

fn split_at_closing_brace(text: &str) -> (&str, &str) {
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => return (&text[..at], &text[at + 1..]),
            '}' => depth -= 1,
            _ => {}
        }
    }
    panic!("a brace is not closed before {text:.80}")
}
