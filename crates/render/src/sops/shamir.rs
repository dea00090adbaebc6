//! Joins the shares of a data key that was split over several key groups.

/// A share is one byte for each byte of the key, and then the point that they were taken at.
pub fn combine(shares: &[Vec<u8>]) -> Option<Vec<u8>> {
    let split: Option<Vec<_>> = shares.iter().map(|share| share.split_last()).collect();
    let shares = split?;
    let mut key = vec![0; shares.first()?.1.len()];
    for (index, &(&point, bytes)) in shares.iter().enumerate() {
        // The Lagrange basis polynomial of this point, at zero.
        let others = shares.iter().enumerate().filter(|(at, _)| *at != index);
        let weight = others.fold(1, |weight, (_, &(&other, _))| {
            multiply(weight, multiply(other, invert(other ^ point)))
        });
        for (sum, byte) in key.iter_mut().zip(bytes) {
            *sum ^= multiply(*byte, weight);
        }
    }
    Some(key)
}

/// In the field of AES, with no branch on the values.
fn multiply(mut a: u8, b: u8) -> u8 {
    let mut product = 0;
    for bit in 0..8 {
        product ^= a * ((b >> bit) & 1);
        a = (a << 1) ^ (0x1b * (a >> 7));
    }
    product
}

fn invert(a: u8) -> u8 {
    (0..254).fold(1, |power, _| multiply(power, a))
}
