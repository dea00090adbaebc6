//! The order in which the Kubernetes tools print keys: letters after everything else, and runs of
//! digits by their value, so that `a2` comes before `a10`.

use std::cmp::Ordering;

pub(super) fn compare(a: &str, b: &str) -> Ordering {
    let mut shared = a.bytes().zip(b.bytes()).take_while(|(x, y)| x == y).count();
    while !a.is_char_boundary(shared) {
        shared -= 1;
    }
    let (rest_a, rest_b) = (&a[shared..], &b[shared..]);
    let (Some(x), Some(y)) = (rest_a.chars().next(), rest_b.chars().next()) else {
        return a.len().cmp(&b.len());
    };
    if x.is_alphabetic() || y.is_alphabetic() {
        return (x.is_alphabetic(), x).cmp(&(y.is_alphabetic(), y));
    }
    // A zero inside a number is not a leading zero.
    let mut digits_before = a[..shared].bytes().rev().take_while(u8::is_ascii_digit);
    let start = i64::from((x == '0' || y == '0') && digits_before.any(|digit| digit != b'0'));
    let number = |text: &str| {
        let digits = text.bytes().take_while(u8::is_ascii_digit);
        digits.fold((start, 0), |(value, count), digit| {
            (
                value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')),
                count + 1,
            )
        })
    };
    (number(rest_a), x).cmp(&(number(rest_b), y))
}

/// A merge sort. The order above is not transitive for keys such as `a1b`, `a2` and `a10`, and the
/// standard library's sort may panic on such an order.
pub(super) fn sort<T: Copy>(entries: &mut [(&str, T)]) {
    let before = |a: &(&str, T), b: &(&str, T)| compare(a.0, b.0) == Ordering::Less;
    if entries.len() <= 12 {
        for end in 1..entries.len() {
            let mut at = end;
            while at > 0 && before(&entries[at], &entries[at - 1]) {
                entries.swap(at, at - 1);
                at -= 1;
            }
        }
        return;
    }
    let middle = entries.len() / 2;
    sort(&mut entries[..middle]);
    sort(&mut entries[middle..]);
    let (mut to, mut right) = (0, middle);
    let first_half = entries[..middle].to_vec();
    for left in first_half {
        while right < entries.len() && before(&entries[right], &left) {
            entries[to] = entries[right];
            (to, right) = (to + 1, right + 1);
        }
        entries[to] = left;
        to += 1;
    }
}
