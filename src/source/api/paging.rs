//! Tells an answer that is only one page of a list, by the common ways in which APIs say so.

use hyper::header::LINK;
use hyper::{HeaderMap, StatusCode};
use serde_json::value::RawValue;

use crate::query::read_members;

/// Keys are in lower case and without punctuation, so `hasMore` and `has_more` are one.
const FLAGS: [&str; 4] = ["hasmore", "hasnext", "hasnextpage", "moreavailable"];
const POINTERS: [&str; 11] = [
    "continuationtoken",
    "nextcursor",
    "nextlink",
    "nextoffset",
    "nextpage",
    "nextpagetoken",
    "nextpageurl",
    "nextrecordsurl",
    "nexttoken",
    "nexturl",
    "odatanextlink",
];
/// Objects that describe the page, beside its rows.
const HOLDERS: [&str; 7] = [
    "d",
    "links",
    "meta",
    "pageinfo",
    "pagination",
    "paging",
    "responsemetadata",
];
const MAX_DEPTH: usize = 2;

/// Finds what in the head says that there is more.
pub fn find_sign_in_head(status: StatusCode, headers: &HeaderMap) -> Option<String> {
    let links = headers
        .get_all(LINK)
        .iter()
        .filter_map(|value| value.to_str().ok());
    let is_next = |link: &str| {
        link.replace(['"', ' '], "")
            .to_ascii_lowercase()
            .contains(";rel=next")
    };
    // The address is not shown, since it can hold the key.
    if links.flat_map(|links| links.split('<')).any(is_next) {
        return Some("its Link header names the next".to_owned());
    }
    (status == StatusCode::PARTIAL_CONTENT).then(|| "status 206".to_owned())
}

/// Finds what in a JSON body says that there is more.
pub fn find_sign_in_body(body: &[u8]) -> Option<String> {
    let has_next_page = memchr::memmem::find_iter(body, r#""hasNextPage""#).any(|at| {
        let mut after = body[at..]
            .iter()
            .skip(r#""hasNextPage""#.len())
            .filter(|byte| !byte.is_ascii_whitespace());
        after.next() == Some(&b':') && after.next() == Some(&b't')
    });
    let key = if has_next_page {
        "hasNextPage".to_owned()
    } else {
        find_telling_key(serde_json::from_slice(body).ok()?, 0)?
    };
    Some(format!("see its {key:.40}"))
}

fn find_telling_key(json: &RawValue, depth: usize) -> Option<String> {
    if !json.get().starts_with('{') || depth > MAX_DEPTH {
        return None;
    }
    let members = read_members(json).ok()?;
    let counts_pages = members.iter().any(|(key, _)| key == "totalPages");
    members.into_iter().find_map(|(key, value)| {
        let name = key
            .replace(|c: char| !c.is_ascii_alphabetic(), "")
            .to_ascii_lowercase();
        let text = value.get();
        let is_set = !matches!(text, "null" | "false" | "0" | r#""""#);
        let tells = match name.as_str() {
            name if HOLDERS.contains(&name) => return find_telling_key(value, depth + 1),
            // At the top this could be any field, such as the date of the next service.
            "next" => is_set && (depth > 0 || text.contains('?')),
            "last" => counts_pages && text == "false",
            name => {
                (FLAGS.contains(&name) && text == "true") || (POINTERS.contains(&name) && is_set)
            }
        };
        tells.then_some(key)
    })
}
