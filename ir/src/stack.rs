//! Room on the stack for code that recurses into bodies.
//!
//! Note [Recursion has its own stack]
//!
//! Passes, lowerings and emitters recurse as deep as bodies nest, and an unoptimised build spends
//! many kilobytes on each level. A caller's thread may have only one or two megabytes. So each stage
//! starts with [`with_room`], which moves to a large stack on the same thread, where thread-local
//! state and borrowed data work as before. Only the pages that are touched take memory.

/// Runs `work` with room for the deepest program that verifies. Within another such call it costs
/// next to nothing. If the system has no such stack to give, `work` runs where it is.
pub fn with_room<R>(work: impl FnOnce() -> R) -> R {
    cfg_select! {
        any(all(any(unix, windows), target_arch = "x86_64"), all(unix, target_arch = "aarch64")) => {
            use std::cell::Cell;

            use corosensei::stack::{DefaultStack, Stack};

            const BYTES: usize = 64 << 20;
            const ENOUGH: usize = 48 << 20;

            thread_local! {
                /// The lowest address of the large stack that this thread is on.
                static FLOOR: Cell<Option<usize>> = const { Cell::new(None) };
            }

            struct Restore(Option<usize>);

            impl Drop for Restore {
                fn drop(&mut self) {
                    FLOOR.set(self.0);
                }
            }

            let floor = FLOOR.get();
            let left = floor.and_then(|lowest| (&raw const floor).addr().checked_sub(lowest));
            if !left.is_some_and(|left| (ENOUGH..2 * BYTES).contains(&left))
                && let Ok(stack) = DefaultStack::new(BYTES)
            {
                let _restore = Restore(FLOOR.replace(Some(stack.limit().get())));
                return corosensei::on_stack(stack, work);
            }
        }
        _ => {}
    }
    work()
}

/// [`with_room`] for work that is too brief to repay a new stack, unless bodies nest deep.
pub fn for_nesting<R>(levels: usize, work: impl FnOnce() -> R) -> R {
    const SHALLOW: usize = 24;
    if levels <= SHALLOW { work() } else { with_room(work) }
}
