//! A stack on which one role after another runs, and from which it can be thrown away at any point.

#[cfg(not(target_arch = "powerpc64"))]
mod fast;
#[cfg(any(target_arch = "powerpc64", test))]
mod portable;

#[cfg(not(target_arch = "powerpc64"))]
pub use fast::{Coroutine, Suspender};
#[cfg(target_arch = "powerpc64")]
pub use portable::{Coroutine, Suspender};

/// Roles keep next to nothing on their stacks; this is for unoptimised builds and for panics.
const STACK_SIZE: usize = 256 << 10;

#[cfg(test)]
mod tests {
    macro_rules! can_be_abandoned_at_any_point {
        ($implementation:ident) => {
            #[test]
            fn $implementation() {
                let mut coroutine = super::$implementation::Coroutine::new();
                for resumes in [3, 1, 0, 2, 3, 3, 1] {
                    // SAFETY: the body holds only numbers.
                    unsafe { coroutine.start(move |body| body.suspend(body.suspend(resumes) + 1) + 2) };
                    let replies = [0, 10, 20].into_iter().take(resumes as usize);
                    let values: Vec<u64> = replies.map(|reply| coroutine.resume(reply)).collect();
                    assert_eq!(values, [resumes, 11, 22][..resumes as usize]);
                }
            }
        };
    }

    #[cfg(not(target_arch = "powerpc64"))]
    can_be_abandoned_at_any_point!(fast);
    can_be_abandoned_at_any_point!(portable);
}
