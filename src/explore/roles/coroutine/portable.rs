//! Coroutines for POWER hosts, where corosensei needs a nightly compiler. These are slower, since they
//! abandon a body by unwinding it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

use generator::{Gn, LocalGenerator, Scope};

enum Order<T: 'static> {
    Start(Box<dyn FnOnce(Suspender<T>) -> T>),
    Reply(u64),
}

/// The next order. With none, the body that is suspended unwinds.
type Inbox<T> = Rc<Cell<Option<Order<T>>>>;

struct Abandoned;

pub struct Suspender<T: 'static> {
    scope: *mut Scope<'static, 'static, (), Option<T>>,
    inbox: *const Cell<Option<Order<T>>>,
}

impl<T> Suspender<T> {
    pub fn suspend(&self, value: T) -> u64 {
        // SAFETY: both outlive the body, which has the only suspender and uses the scope alone.
        let order = unsafe {
            (*self.scope).yield_unsafe(Some(value));
            (*self.inbox).take()
        };
        match order {
            Some(Order::Reply(reply)) => reply,
            _ => resume_unwind(Box::new(Abandoned)),
        }
    }
}

pub struct Coroutine<T: 'static> {
    generator: LocalGenerator<'static, (), Option<T>>,
    inbox: Inbox<T>,
    next_body: Option<Order<T>>,
    has_body: bool,
}

impl<T> Coroutine<T> {
    pub fn new() -> Self {
        let inbox = Inbox::default();
        let orders = Rc::clone(&inbox);
        let words = super::STACK_SIZE / size_of::<usize>();
        let generator = Gn::new_scoped_opt_local(words, move |mut scope| {
            while let Some(Order::Start(body)) = orders.take() {
                let suspender = Suspender { scope: (&raw mut scope).cast(), inbox: Rc::as_ptr(&orders) };
                let result = match catch_unwind(AssertUnwindSafe(|| body(suspender))) {
                    Err(panic) if !panic.is::<Abandoned>() => resume_unwind(panic),
                    result => result.ok(),
                };
                if result.is_some() {
                    scope.yield_with(result);
                }
                scope.yield_with(None);
            }
            None
        });
        Self { generator, inbox, next_body: None, has_body: false }
    }

    /// Replaces any earlier body.
    ///
    /// # Safety
    /// Nothing more is needed here; the signature is that of the faster implementation.
    pub unsafe fn start(&mut self, body: impl FnOnce(Suspender<T>) -> T + 'static) {
        self.abandon();
        self.next_body = Some(Order::Start(Box::new(body)));
    }

    /// Runs the body until it suspends or returns.
    pub fn resume(&mut self, reply: u64) -> T {
        self.has_body = true;
        self.inbox.set(Some(self.next_body.take().unwrap_or(Order::Reply(reply))));
        self.generator.resume().flatten().expect("the coroutine was started")
    }

    /// Ends any body for good. None of its frames is left when this returns.
    pub fn abandon(&mut self) {
        self.next_body = None;
        if std::mem::take(&mut self.has_body) {
            self.generator.resume();
        }
    }
}

impl<T> Drop for Coroutine<T> {
    fn drop(&mut self) {
        self.abandon();
        // With no order, the generator's loop ends.
        self.generator.resume();
    }
}
