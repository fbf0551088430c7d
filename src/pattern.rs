//! Name patterns, in which `*` stands for any run of characters.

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
