//! Coroutines on corosensei, which can drop a stack without unwinding it.

use corosensei::stack::DefaultStack;
use corosensei::{CoroutineResult, Yielder};

pub struct Suspender<T>(*const Yielder<u64, T>);

impl<T> Suspender<T> {
    #[inline]
    pub fn suspend(&self, value: T) -> u64 {
        // SAFETY: only the coroutine's body has a suspender, and the yielder outlives the body.
        unsafe { &*self.0 }.suspend(value)
    }
}

pub struct Coroutine<T: 'static> {
    spare_stack: Option<DefaultStack>,
    running: Option<corosensei::Coroutine<u64, T, T, DefaultStack>>,
}

impl<T> Coroutine<T> {
    pub fn new() -> Self {
        Self { spare_stack: None, running: None }
    }

    /// Replaces any earlier body.
    ///
    /// # Safety
    /// While it is suspended, the body must have nothing on its stack that needs dropping.
    pub unsafe fn start(&mut self, body: impl FnOnce(Suspender<T>) -> T + 'static) {
        self.abandon();
        let new_stack = || DefaultStack::new(super::STACK_SIZE).expect("there is memory for a stack");
        let stack = self.spare_stack.take().unwrap_or_else(new_stack);
        self.running = Some(corosensei::Coroutine::with_stack(stack, |yielder, _| body(Suspender(yielder))));
    }

    /// Runs the body until it suspends or returns.
    #[inline]
    pub fn resume(&mut self, reply: u64) -> T {
        let (CoroutineResult::Yield(value) | CoroutineResult::Return(value)) =
            self.running.as_mut().expect("the coroutine was started").resume(reply);
        value
    }

    /// Ends any body for good. None of its frames is left when this returns.
    pub fn abandon(&mut self) {
        if let Some(mut coroutine) = self.running.take() {
            // SAFETY: the caller of `start` promised that nothing on the stack needs dropping.
            unsafe { coroutine.force_reset() };
            self.spare_stack = Some(coroutine.into_stack());
        }
    }
}

impl<T> Drop for Coroutine<T> {
    fn drop(&mut self) {
        self.abandon();
    }
}
