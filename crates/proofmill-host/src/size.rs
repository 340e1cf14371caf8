//! Sizes in bytes, as people write and read them.

/// Reads `6GiB`, `1.5 G`, `500MB` or a number of bytes. A bare letter is binary, as for `docker`.
pub fn parse(text: &str) -> Result<usize, String> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let scale = match unit.split_at_checked(1) {
        None if unit.is_empty() => Some(1.0),
        Some(("b", "")) => Some(1.0),
        Some((prefix, rest @ ("" | "i" | "ib" | "b"))) => {
            let base: f64 = if rest == "b" { 1000.0 } else { 1024.0 };
            "kmgt".find(prefix).map(|index| base.powi(index as i32 + 1))
        }
        _ => None,
    };
    match number.parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale) {
        Some(bytes) if bytes >= 1.0 => Ok(bytes as usize),
        _ => Err("give a size above zero, such as 6GiB or 512MiB".into()),
    }
}

/// In KiB, MiB or GiB, to one decimal.
pub fn show(bytes: u64) -> String {
    let units = [("GiB", 30), ("MiB", 20)];
    let (unit, shift) =
        units.into_iter().find(|(_, shift)| bytes >> shift > 0).unwrap_or(("KiB", 10));
    format!("{:.1} {unit}", bytes as f64 / (1u64 << shift) as f64)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_read_as_people_write_them() {
        for (text, bytes) in [
            ("6GiB", 6 << 30),
            ("1.5 g", 3 << 29),
            ("512Mi", 512 << 20),
            ("2GB", 2_000_000_000),
            (" 4096 ", 4096),
            ("7b", 7),
        ] {
            assert_eq!(parse(text), Ok(bytes), "{text}");
        }
        for text in ["", "GiB", "0", "-1GiB", "6 gallons", "1,5GiB", "1e9", "6é", "1.2.3M"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
