//! Name patterns, in which `*` stands for any run of characters.

/// A pattern in which letter case does not matter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caseless {
    pub written: String,
    folded: String,
}

impl Caseless {
    pub fn new(pattern: &str) -> Self {
        Self {
            written: pattern.into(),
            folded: fold(pattern),
        }
    }

    /// `folded_name` has been through [`fold`], which is done once for many patterns.
    pub fn matches(&self, folded_name: &str) -> bool {
        matches(&self.folded, folded_name)
    }

    /// Whether it may name a schema too.
    pub fn has_dot(&self) -> bool {
        self.folded.contains('.')
    }

    /// How much of a name it spells out.
    pub fn exactness(&self) -> usize {
        self.folded.bytes().filter(|&byte| byte != b'*').count()
    }
}

/// Puts text in lower case, with the Turkish dotted and dotless i both read as `i`.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars()
        .map(|c| if matches!(c, 'İ' | 'ı') { 'i' } else { c })
        .flat_map(char::to_lowercase)
        .collect()
}

/// Whether `pattern` matches the whole of `name`, in the same letter case.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let between = name
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last));
    let Some(mut rest) = between else {
        return false;
    };
    // The first place that fits a part leaves the most for the others, so no other place need be tried.
    for part in middle.split('*') {
        let Some((_, after)) = rest.split_once(part) else {
            return false;
        };
        rest = after;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_is_any_run_and_the_rest_is_exact() {
        for (pattern, name) in [
            ("*", ""),
            ("*", "a/b"),
            ("a*", "a"),
            ("*.r_*_x", "erp.r_1_x"),
            ("a**b", "ab"),
        ] {
            assert!(matches(pattern, name), "{pattern} should match {name}");
        }
        for (pattern, name) in [
            ("", "a"),
            ("a", "ab"),
            ("a*a", "a"),
            ("*a*b*", "ba"),
            ("a*", "ba"),
        ] {
            assert!(!matches(pattern, name), "{pattern} should not match {name}");
        }
    }
}
