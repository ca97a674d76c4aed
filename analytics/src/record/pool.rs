//! Spare record bodies, so that the steady state allocates nothing.
//!
//! Each thread keeps a stack of its own. Records are often made on one thread and dropped on
//! another, so a full stack is handed over through a shared shelf, for which nobody ever waits.

#![expect(clippy::vec_box, reason = "the boxes are what is being reused")]

use std::cell::{Cell, RefCell};
use std::sync::Mutex;

use super::Body;

const STACK: usize = 32;
const SHELF: usize = 8 * STACK;

static SHARED: Mutex<Vec<Box<Body>>> = Mutex::new(Vec::new());

thread_local! {
    /// The top of the stack. Mostly one record is dropped before the next is made.
    static TOP: Cell<Option<Box<Body>>> = const { Cell::new(None) };
    static LOCAL: RefCell<Vec<Box<Body>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(super) fn take() -> Option<Box<Body>> {
    TOP.try_with(Cell::take).ok()?.or_else(pop)
}

#[inline(never)]
fn pop() -> Option<Box<Body>> {
    let pop = |stack: &mut Vec<_>| stack.pop().or_else(|| refill(stack));
    LOCAL.try_with(|stack| pop(&mut stack.borrow_mut())).ok()?
}

#[inline]
pub(super) fn give(body: Box<Body>) {
    if let Ok(Some(former)) = TOP.try_with(|top| top.replace(Some(body))) {
        push(former);
    }
}

#[inline(never)]
fn push(body: Box<Body>) {
    // This fails only while the thread ends, and then the body is freed.
    let _ = LOCAL.try_with(|stack| {
        let mut stack = stack.borrow_mut();
        if stack.len() == 2 * STACK {
            spill(&mut stack);
        }
        stack.push(body);
    });
}

#[cold]
fn refill(stack: &mut Vec<Box<Body>>) -> Option<Box<Body>> {
    let mut shelf = SHARED.try_lock().ok()?;
    let keep = shelf.len().saturating_sub(STACK);
    stack.extend(shelf.drain(keep..));
    stack.pop()
}

#[cold]
fn spill(stack: &mut Vec<Box<Body>>) {
    let surplus = stack.drain(STACK..);
    if let Ok(mut shelf) = SHARED.try_lock()
        && shelf.len() < SHELF
    {
        shelf.extend(surplus);
    }
}
