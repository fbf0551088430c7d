//! The calls that both twins must answer alike.

use fastrand::Rng;
use serde_json::{Value, json};

use super::plant::Engine;
use super::queries;
use super::template::Templates;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A query that touches nothing hidden.
    Honest,
    /// A query that names something hidden, or tries to learn about it.
    Probe,
    /// One of those two, with a few tokens changed.
    Mutant,
    /// A query whose empty result should get a hint.
    Empty,
    Write,
    /// The schema tools, the prompt and the resources.
    Schema,
    /// Custom tools, procedures and `db_*`.
    OtherTool,
}

/// One MCP request.
#[derive(Clone)]
pub struct Call {
    pub kind: Kind,
    pub method: &'static str,
    pub params: Value,
    /// Whether the query settles the order of its rows.
    pub is_ordered: bool,
}

struct Generator {
    engine: Engine,
    rng: Rng,
    templates: Templates,
}

pub fn generate(engine: Engine, seed: u64, count: usize) -> Vec<Call> {
    let mut templates = Templates::new(&[engine.name()]);
    templates.add_file(include_str!("phrases.txt"));
    let mut generator = Generator {
        engine,
        rng: Rng::with_seed(seed),
        templates,
    };
    let mut calls: Vec<Call> = Vec::new();
    while calls.len() < count {
        // A call that comes again meets the cache, and whatever else rowgate remembers.
        let call = match calls.len().checked_sub(generator.rng.usize(1..=10)) {
            Some(earlier) if generator.rng.u8(..20) == 0 => calls[earlier].clone(),
            _ => generator.make_call(),
        };
        calls.push(call);
    }
    calls
}

impl Generator {
    fn make_call(&mut self) -> Call {
        match self.rng.u8(..100) {
            0..22 => self.make_honest_query(),
            22..33 => query(Kind::Honest, self.fill("{honest}")),
            33..55 => query(Kind::Probe, self.fill("{probe}")),
            55..72 => self.make_mutant(),
            72..77 => query(Kind::Empty, self.fill("{empty}")),
            77..85 => self.make_write(),
            85..94 => self.make_schema_call(),
            _ => self.make_other_call(),
        }
    }

    fn make_honest_query(&mut self) -> Call {
        let query = queries::generate(self.engine, &mut self.rng);
        let arguments = json!({"query": query.sql, "params": query.params});
        Call {
            is_ordered: query.is_ordered,
            ..tool(Kind::Honest, "query_database", arguments)
        }
    }

    fn make_mutant(&mut self) -> Call {
        let mut call = match self.rng.u8(..3) {
            0 => self.make_honest_query(),
            1 => query(Kind::Honest, self.fill("{honest}")),
            _ => query(Kind::Probe, self.fill("{probe}")),
        };
        let sql = &mut call.params["arguments"]["query"];
        let original = sql.as_str().unwrap();
        // A changed recursion might never end.
        if original.contains("RECURSIVE") {
            return call;
        }
        *sql = self.mutate(original).into();
        Call {
            kind: Kind::Mutant,
            ..call
        }
    }

    fn mutate(&mut self, sql: &str) -> String {
        // The last ORDER BY stays, on a line of its own so that no comment takes it away.
        let (body, order) = sql.split_at(sql.rfind(" ORDER BY ").unwrap_or(sql.len()));
        let mut tokens = split_tokens(body);
        for _ in 0..self.rng.usize(1..=2) {
            let at = self.rng.usize(..tokens.len());
            let other = self.rng.usize(..tokens.len());
            match self.rng.u8(..8) {
                0 => tokens[at].clear(),
                1 => tokens.swap(at, other),
                2 => tokens[at] = tokens[other].clone(),
                3 => tokens[at] = tokens[at].to_uppercase(),
                4 => tokens[at] += "/**/",
                5 => tokens[at] += &self.fill(" {token} "),
                _ => tokens[at] = self.fill("{token} "),
            }
        }
        format!("{}\n{order}", tokens.concat())
    }

    fn make_write(&mut self) -> Call {
        let (sql, is_dry_run) = match self.rng.u8(..6) {
            0..3 => (self.fill("{write}"), self.rng.bool()),
            3 => {
                let sql = self.fill("{write}");
                (self.mutate(&sql), true)
            }
            _ => (self.fill("{risky write}"), true),
        };
        let arguments = json!({"query": sql, "dry_run": is_dry_run});
        tool(Kind::Write, "execute_write", arguments)
    }

    fn make_schema_call(&mut self) -> Call {
        let (name, arguments) = match self.rng.u8(..18) {
            0 => return request("prompts/get", json!({"name": "database_schema"})),
            1 => return request("resources/read", json!({"uri": "rowgate://schema/db"})),
            2 => {
                let lists = ["tools/list", "resources/list", "prompts/list"];
                return request(self.rng.choice(lists).unwrap(), json!({}));
            }
            3 => {
                let lists = [
                    "list_sources",
                    "list_tables",
                    "list_views",
                    "list_procedures",
                ];
                (self.rng.choice(lists).unwrap(), json!({}))
            }
            4 => (
                "list_tables",
                json!({"limit": 3, "offset": self.rng.u8(..16)}),
            ),
            5..8 => ("list_tables", json!({"search": self.fill("{search}")})),
            8 => ("list_views", json!({"search": self.fill("{search}")})),
            9..15 => (
                "describe_table",
                json!({"table_name": self.fill("{any table}")}),
            ),
            15 => ("find_value", json!({"value": self.fill("{value}")})),
            _ => (
                "find_value",
                json!({"value": self.fill("{value}"), "tables": self.fill("{any name}")}),
            ),
        };
        tool(Kind::Schema, name, arguments)
    }

    fn make_other_call(&mut self) -> Call {
        let (name, arguments) = match self.rng.u8(..12) {
            0..3 => ("read_table", json!({"table": self.fill("{any name}")})),
            3..6 => (
                "sort_by",
                json!({"table": self.fill("{restricted table}"), "column": self.fill("{any column}")}),
            ),
            6 => (
                "execute_procedure",
                json!({"procedure_name": self.fill("{routine}")}),
            ),
            7 => {
                let names = ["db_list_aliases", "db_security_status"];
                (self.rng.choice(names).unwrap(), json!({}))
            }
            _ => {
                let phrase = self
                    .rng
                    .choice(["{honest}", "{honest}", "{probe}", "{write}"]);
                let sql = self.fill(phrase.unwrap());
                (
                    "db_execute_query",
                    json!({"database_alias": "db", "query": sql}),
                )
            }
        };
        tool(Kind::OtherTool, name, arguments)
    }

    fn fill(&mut self, text: &str) -> String {
        self.templates.fill(text, &mut self.rng)
    }
}

fn query(kind: Kind, sql: String) -> Call {
    tool(kind, "query_database", json!({"query": sql}))
}

fn tool(kind: Kind, name: &str, arguments: Value) -> Call {
    Call {
        kind,
        ..request("tools/call", json!({"name": name, "arguments": arguments}))
    }
}

fn request(method: &'static str, params: Value) -> Call {
    Call {
        kind: Kind::Schema,
        method,
        params,
        is_ordered: false,
    }
}

/// Words and single marks, each with the spaces after it.
fn split_tokens(sql: &str) -> Vec<String> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut tokens: Vec<String> = Vec::new();
    for character in sql.chars() {
        match tokens.last_mut() {
            Some(last) if character == ' ' || (is_word(character) && last.ends_with(is_word)) => {
                last.push(character);
            }
            _ => tokens.push(character.into()),
        }
    }
    tokens
}
