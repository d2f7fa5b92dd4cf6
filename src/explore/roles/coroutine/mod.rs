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

    /// Whatever a body borrows may be freed once it has been abandoned, so it must not unwind later.
    #[test]
    fn a_portable_body_has_unwound_once_it_is_abandoned() {
        let mut coroutine = super::portable::Coroutine::new();
        let held = std::rc::Rc::new(());
        for resumes in 0..2 {
            let copy = std::rc::Rc::clone(&held);
            // SAFETY: this implementation drops what the body holds.
            unsafe { coroutine.start(move |body| (body.suspend(0), copy).0) };
            (0..resumes).for_each(|_| assert_eq!(coroutine.resume(0), 0));
            assert_eq!(std::rc::Rc::strong_count(&held), 2);
            coroutine.abandon();
            assert_eq!(std::rc::Rc::strong_count(&held), 1);
        }
    }
}
