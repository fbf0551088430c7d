//! Six ordinary questions about the readings, each with its answer worked out in Rust.
//!
//! Each row of an answer ends with the first and the last id that the query saw. The rest must be right
//! for exactly that range, so an answer that mixes two states of the file fails.

use std::iter;

use serde_json::{Value, json};

use super::{Ids, TAGS, tag, timestamp, unix_time, value};
use crate::support::Answer;

pub const QUESTIONS: [Question; 6] = [
    Question {
        name: "mean per tag",
        select: &[("tag", "tag"), ("count(*)", "readings"), ("avg(v)", "mean")],
        from: "r GROUP BY tag ORDER BY tag",
        answer: mean_per_tag,
    },
    Question {
        name: "count per day",
        select: &[("date(ts)", "day"), ("count(*)", "readings")],
        from: "r GROUP BY day ORDER BY day",
        answer: count_per_day,
    },
    Question {
        name: "latest reading per tag",
        // Beside a lone max(), SQLite takes `v` from the row that has the maximum.
        select: &[
            ("tag", "tag"),
            ("max(ts)", "latest"),
            ("v", "v"),
            ("count(*)", "readings"),
        ],
        from: "r GROUP BY tag ORDER BY tag",
        answer: latest_per_tag,
    },
    Question {
        name: "distinct count",
        select: &[("count(DISTINCT ts)", "times"), ("count(*)", "readings")],
        from: "r",
        answer: distinct_times,
    },
    Question {
        name: "window over each tag",
        select: &[
            ("total(abs(step))", "movement"),
            ("count(step)", "steps"),
            ("count(*)", "readings"),
        ],
        from: "(SELECT v - lag(v) OVER (PARTITION BY tag ORDER BY ts) AS step FROM r)",
        answer: movement_within_tags,
    },
    Question {
        name: "deep page",
        select: &[("id", "id"), ("v", "v")],
        // The offset follows the file's size, so that a newly rotated file has this page too.
        from: "r ORDER BY v, id LIMIT 10 OFFSET (SELECT count(*) / 2 FROM r)",
        answer: middle_page,
    },
];

/// The columns that end every answer. SQLite finds both without a scan.
const IDS_SEEN: [(&str, &str); 2] = [
    ("(SELECT min(id) FROM r)", "first_id"),
    ("(SELECT max(id) FROM r)", "last_id"),
];

/// An answer's cells, row by row.
type Rows = Vec<Vec<Value>>;

/// A query about the readings, and how to work out its answer without a database.
#[derive(Clone, Copy)]
pub struct Question {
    pub name: &'static str,
    /// Each column's expression and name.
    select: &'static [(&'static str, &'static str)],
    from: &'static str,
    answer: fn(Ids) -> Rows,
}

impl Question {
    pub fn sql(&self) -> String {
        let columns = self.select.iter().chain(&IDS_SEEN);
        let columns: Vec<String> = columns
            .map(|(sql, name)| format!("{sql} AS {name}"))
            .collect();
        format!("SELECT {} FROM {}", columns.join(", "), self.from)
    }

    pub fn column_names(&self) -> Vec<&'static str> {
        self.select
            .iter()
            .chain(&IDS_SEEN)
            .map(|(_, name)| *name)
            .collect()
    }

    /// Checks rowgate's answer, and gives the ids that it saw. The caller knows which those should be.
    #[track_caller]
    pub fn assert_right(&self, answer: &Answer) -> Ids {
        let rows: Vec<Value> = serde_json::from_str(&answer.rows()).unwrap();
        match self.check(&rows) {
            Ok(seen) => seen,
            Err(fault) => panic!("{}: {fault}", self.name),
        }
    }

    /// Checks rows from any server, each an array. Gives the ids that they saw, or what is wrong.
    pub fn check(&self, rows: &[Value]) -> Result<Ids, String> {
        let first_row = rows.first().ok_or("the answer has no rows")?;
        let id_at = |column: usize| {
            first_row[column]
                .as_u64()
                .ok_or(format!("no ids in {first_row}"))
        };
        let first_id = id_at(self.select.len())?;
        let last_id = id_at(self.select.len() + 1)?;
        let seen = first_id..=last_id;

        let right_rows = (self.answer)(seen.clone());
        if rows.len() != right_rows.len() {
            return Err(format!(
                "ids {seen:?} give {} rows, not {}",
                right_rows.len(),
                rows.len()
            ));
        }
        for (row, mut right_row) in iter::zip(rows, right_rows) {
            right_row.extend([json!(first_id), json!(last_id)]);
            if !is_same_row(row, &right_row) {
                return Err(format!("ids {seen:?} give {}, not {row}", json!(right_row)));
            }
        }
        Ok(seen)
    }
}

fn is_same_row(row: &Value, right_row: &[Value]) -> bool {
    let Some(cells) = row.as_array() else {
        return false;
    };
    cells.len() == right_row.len() && iter::zip(cells, right_row).all(|(a, b)| is_same_cell(a, b))
}

/// Some servers write 2.0 as 2, and a float's last digit may change on its way through JSON.
fn is_same_cell(cell: &Value, right: &Value) -> bool {
    match (cell.as_f64(), right.as_f64()) {
        (Some(number), Some(right)) => (number - right).abs() <= right.abs() * 1e-14,
        _ => cell == right,
    }
}

/// The ids of each tag that has any, in the order of the tags' names. A tag's ids are in order of time.
fn ids_by_tag(ids: Ids) -> Vec<Vec<u64>> {
    let mut groups = vec![Vec::new(); TAGS as usize];
    for id in ids {
        groups[(id % TAGS) as usize].push(id);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

fn mean_per_tag(ids: Ids) -> Rows {
    let row = |group: Vec<u64>| {
        let sum: f64 = group.iter().copied().map(value).sum();
        vec![
            json!(tag(group[0])),
            json!(group.len()),
            json!(sum / group.len() as f64),
        ]
    };
    ids_by_tag(ids).into_iter().map(row).collect()
}

fn count_per_day(ids: Ids) -> Rows {
    let day_number = |id: &u64| unix_time(*id) / (24 * 60 * 60);
    let ids: Vec<u64> = ids.collect();
    let days = ids.chunk_by(|a, b| day_number(a) == day_number(b));
    days.map(|day| {
        vec![
            json!(timestamp(day[0])[.."2024-01-01".len()]),
            json!(day.len()),
        ]
    })
    .collect()
}

fn latest_per_tag(ids: Ids) -> Rows {
    let row = |group: Vec<u64>| {
        let latest = group[group.len() - 1];
        vec![
            json!(tag(latest)),
            json!(timestamp(latest)),
            json!(value(latest)),
            json!(group.len()),
        ]
    };
    ids_by_tag(ids).into_iter().map(row).collect()
}

fn distinct_times(ids: Ids) -> Rows {
    let mut times: Vec<u64> = ids.map(unix_time).collect();
    let readings = times.len();
    times.dedup();
    vec![vec![json!(times.len()), json!(readings)]]
}

/// Adds up how far each reading is from its tag's previous one. Another order gives another sum.
fn movement_within_tags(ids: Ids) -> Rows {
    let mut movement = 0.0;
    let mut steps = 0;
    let mut readings = 0;
    for group in ids_by_tag(ids) {
        readings += group.len();
        for pair in group.windows(2) {
            movement += (value(pair[1]) - value(pair[0])).abs();
            steps += 1;
        }
    }
    vec![vec![json!(movement), json!(steps), json!(readings)]]
}

fn middle_page(ids: Ids) -> Rows {
    // The bits of floats that are not negative sort as the floats do.
    let mut keys: Vec<(u64, u64)> = ids.map(|id| (value(id).to_bits(), id)).collect();
    let offset = keys.len() / 2;
    let page_end = keys.len().min(offset + 10);
    // Two selections isolate the page. Sorting millions of keys is slow in a debug build.
    keys.select_nth_unstable(page_end - 1);
    keys[..page_end].select_nth_unstable(offset);
    let page = &mut keys[offset..page_end];
    page.sort();
    page.iter()
        .map(|&(_, id)| vec![json!(id), json!(value(id))])
        .collect()
}
