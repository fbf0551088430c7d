//! SQL, DSNs and values. A line of the input after its first is a parameter's value.

use serde_json::value::RawValue;

use crate::compat::aliases::placeholders;
use crate::config::{self, SecretSource, SourceConfig, dsn};
use crate::query::Dialect::{self, Firebird, MySql, Oracle, Postgres, Sqlite, TSql};
use crate::query::{
    self, Input, InputType, Language, Lexer, Statement, Template, TokenKind, Write,
};
use crate::rows::Masker;
use crate::{engine, source};

const DIALECTS: [Dialect; 6] = [Sqlite, Postgres, TSql, MySql, Oracle, Firebird];
/// What the passwords in the seeds hold, and no message does.
const MARK: &str = "zq9";
const PARAMS: &str = r#"{"v": "';--", "n": 3, "none": [], "pairs": [[1, 2.5], [null, true]]}"#;

pub fn guard(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else {
        return false;
    };
    let json: &RawValue = serde_json::from_str(PARAMS).expect("JSON");
    let (params, style) = placeholders::read_params(json).expect("an object");
    query::fold_turkish(text);
    #[cfg(feature = "graphql")]
    let _ = Statement::graphql(text, &params, &[]);
    let mut has_passed = false;
    for dialect in DIALECTS {
        query::blank_values(Some(Language::Sql(dialect)), text, 64);
        let _ = query::refuse_blocked(dialect, text, &["group by".into()]);
        let _ = placeholders::name_placeholders(dialect, text, &params, style);
        query::Mentions::find(dialect, text);
        let _ = query::References::find(dialect, text, true);
        let _ = query::References::find_in_view(dialect, text);
        let is_write = Write::new(dialect, text, &params).is_ok();
        let Ok(statement) = Statement::read(dialect, text, &params) else {
            continue;
        };
        has_passed = true;
        assert!(!is_write, "{dialect} takes it for a read and for a write");
        let is_one = Lexer::new(dialect, statement.text())
            .all(|token| !token.is(";") && !matches!(token.kind, TokenKind::Unreadable(_)));
        assert!(is_one, "{dialect} would send {:?}", statement.text());
        query::filters::Filters::find(Language::Sql(dialect), &statement, false);
        for version in [8, 9, 11].into_iter().filter(|_| dialect == TSql) {
            let _ = statement.for_sql_server(version);
        }
    }
    has_passed
}

pub fn template(input: &[u8]) -> bool {
    use InputType::{Date, Identifier, Integer, Number, String as Text};

    let Some((value, text)) = str::from_utf8(input)
        .ok()
        .and_then(|text| text.split_once('\n'))
    else {
        return false;
    };
    let kinds = [
        ("s", Text),
        ("i", Integer),
        ("n", Number),
        ("d", Date),
        ("t", Identifier),
    ];
    let inputs = kinds.map(|(name, kind)| Input {
        name: name.into(),
        description: String::new(),
        kind,
        required: false,
        default: None,
    });
    let given = inputs
        .each_ref()
        .map(|input| input.check(Some(value)).is_ok().then_some(value));
    let mut has_filled = false;
    for dialect in DIALECTS {
        let Ok(filled) = Template::parse(dialect, text, &inputs).and_then(|it| it.fill(&given))
        else {
            continue;
        };
        has_filled = true;
        let ends = |text| {
            Lexer::new(dialect, text)
                .filter(|token| token.is(";"))
                .count()
        };
        assert!(
            ends(&filled) <= text.matches(';').count(),
            "{dialect} got a statement more: {filled:?}"
        );
    }
    has_filled
}

/// Gives the text to every driver, as each value of `type` would. A password that holds [`MARK`] must stay out of errors.
pub fn dsn(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else {
        return false;
    };
    let settings = dsn::Dsn::read(text).map(dsn::Dsn::into_settings);
    let has_marked_secret = text.matches(MARK).count() == 1
        && settings.is_ok_and(|settings| {
            let mut secrets = settings.iter().filter(|(name, _)| config::is_secret(name));
            secrets.any(|(_, value)| value.reveal().contains(MARK))
        });
    let mut is_accepted = false;
    for engine in engine::ALL.iter().filter(|it| ***it != engine::DUMMY) {
        let mut config = SourceConfig::new("db", SecretSource::literal(text));
        config.declared_type = Some(engine.name.into());
        // Whether a source that is not trusted may have this DSN is a parser of its own.
        let _ = SourceConfig {
            trusted: false,
            ..config.clone()
        }
        .check_trust();
        let outcome = config.credentials(engine).and_then(|credentials| {
            config::AccountKey::new(&config, engine, &credentials);
            source::check_dsn(engine, &credentials, &config)
        });
        match outcome {
            Ok(()) => is_accepted = true,
            Err(error) => assert!(
                !has_marked_secret || !error.message.contains(MARK),
                "{error}"
            ),
        }
    }
    is_accepted
}

pub fn mask(input: &[u8]) -> bool {
    thread_local!(static MASKER: Masker = Masker::new(None).expect("the default patterns"));
    let text = String::from_utf8_lossy(input);
    MASKER.with(|masker| {
        let (part, _) = masker.mask(&text, text.len() / 2);
        assert!(part.len() <= text.len() / 2, "{part:?} is over its cap");
        masker.mask(&text, 1 << 20).0 != text
    })
}
