//! Lengths of time as users write them.

use std::time::Duration;

use anyhow::{Result, bail};

/// Reads `90`, `90s`, `250ms`, `1.5h` or `1h 30m`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let text = text.trim().to_lowercase();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    match parsed {
        Some(duration) if !duration.is_zero() => Ok(duration),
        _ => bail!("{text:?} is not a positive length of time such as 90s, 1.5h or \"1h 30m\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_forms() {
        let forms = [
            ("90", 90.0),
            ("90s", 90.0),
            ("250ms", 0.25),
            ("1.5h", 5400.0),
            ("1h 30m", 5400.0),
            ("2M", 120.0),
        ];
        for (text, seconds) in forms {
            assert_eq!(parse_duration(text).unwrap().as_secs_f64(), seconds, "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_length_of_time() {
        for text in ["", "0", "-1", "nan", "inf", "1e300", "5 parsecs", "s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
