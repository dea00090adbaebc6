//! Expands `$NAME` and `${NAME}` in a source's options.

/// By the rules of Go's `os.Expand`.
pub(super) fn expand(text: &str, variable: impl Fn(&str) -> String) -> String {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        let is_special = |next: char| next.is_ascii_digit() || "*#$@!?-".contains(next);
        let is_letter = |next: char| next.is_ascii_alphanumeric() || next == '_';
        let name;
        (name, rest) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or(("", braced)),
            None if after.starts_with(is_special) => after.split_at(1),
            None if !after.starts_with(is_letter) => ("$", after),
            None => after.split_at(after.find(|next| !is_letter(next)).unwrap_or(after.len())),
        };
        match name {
            "$" => out.push('$'),
            name => out.push_str(&variable(name)),
        }
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_go() {
        for (text, want) in [
            ("a$B-${C}d", "a<B>-<C>d"),
            ("$$B $$$B", "$B $<B>"),
            ("$2y$10", "<2>y<1>0"),
            ("5$ $é $", "5$ $é $"),
            ("${B", "<>B"),
        ] {
            assert_eq!(expand(text, |name| format!("<{name}>")), want);
        }
    }
}
