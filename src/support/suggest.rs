//! Errors for names that do not exist, with the nearest one that does.

use std::fmt;

/// A name that is not among the valid ones.
#[derive(Debug)]
pub struct Unknown {
    what: String,
    name: String,
    valid: Vec<String>,
}

impl Unknown {
    pub fn new(what: &str, name: &str, valid: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let valid = valid.into_iter().map(|name| name.as_ref().to_owned()).collect();
        Self { what: what.into(), name: name.into(), valid }
    }

    /// The name as it was typed.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn nearest(&self) -> Option<&String> {
        let typed = self.name.to_lowercase();
        let similarity = |name: &String| {
            strsim::jaro_winkler(&typed, name) + strsim::normalized_damerau_levenshtein(&typed, name)
        };
        self.valid.iter().rev().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown {} {:?}", self.what, self.name)?;
        match self.nearest() {
            Some(nearest) => write!(f, "; did you mean `{nearest}`? (valid: {})", self.valid.join(", ")),
            None => write!(f, "; there are none"),
        }
    }
}

impl std::error::Error for Unknown {}

/// Finds `name` among `valid`. `what` says what such a name stands for.
pub fn position(what: &str, name: &str, valid: &[&str]) -> Result<usize, Unknown> {
    valid.iter().position(|candidate| *candidate == name).ok_or_else(|| Unknown::new(what, name, valid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_nearest() {
        let valid = ["mutex-destroy", "mutex-contend", "sem-destroy"];
        for (typed, meant) in [("mutex-destory", 0), ("MUTEX_CONTEND", 1), ("sem", 2)] {
            let message = position("workload", typed, &valid).unwrap_err().to_string();
            assert!(message.contains(&format!("did you mean `{}`", valid[meant])), "{message}");
        }
    }
}
