//! Records as people read them. Nothing here knows more than the records say.

mod all_clear;
mod bisect;
mod bug_report;
mod cell;
mod closing;
mod code_coverage;
mod conclusion;
mod finding;
mod grid;
mod grouping;
mod headline;
mod html;
mod items;
mod junit;
mod markdown;
mod next;
mod overview;
mod passes;
mod smt;
mod throughput;
mod throughput_ratios;

pub use bisect::{describe_bisect, short_name};
pub use bug_report::bug_report;
pub use cell::{describe_cell, describe_cell_after, describe_control};
pub use closing::{describe_closing, describe_opening};
pub use finding::describe_finding;
pub use html::write_html;
pub use junit::write_junit;
pub use markdown::write_markdown;
pub use overview::describe_review;
pub use passes::is_brief;

use crate::results::Review;

/// What the cells say when they are compared with each other.
fn conclusions(review: &Review) -> Vec<String> {
    [throughput_ratios::compare(review), smt::compare(review), conclusion::conclusion(review.records())]
        .concat()
}
