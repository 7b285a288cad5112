//! How generated code and the runtime call each other.
//!
//! Values cross as 64-bit words, flattened as by [`kenaz_imp::Slot`]. A scalar is its bits,
//! extended with zeros, and an address is a word too. A status is 0 for success. After any other,
//! the runtime already holds the cause and later frees every block of the call, so generated code
//! just returns that status.
//!
//! Named sizes are read from the context, so one build serves every setting. The id of a kernel is
//! that of its [thread variable](kenaz_imp::Kernel::thread), and the id of a comparison is that of
//! its result.

use kenaz_imp::{Kernel, Type};

/// The one symbol that a library exports:
/// `int kenaz_entry(kz_context *, const kz_word *args, kz_word *results)`.
pub const ENTRY_SYMBOL: &str = "kenaz_entry";

/// The declarations that the runtime mirrors. Each thread has a context of its own, which starts
/// with these fields.
pub const DECLARATIONS: &str = "\
typedef unsigned long long kz_word;
typedef struct kz_context kz_context;
typedef int kz_kernel(kz_context *, const void *uses, long long thread);
typedef struct {
  /* Null after a failure. `result` is -1 for a block that is not certain to be a result. */
  void *(*allocate)(kz_context *, unsigned site, const long long *shape, unsigned rank,
                    unsigned element_bytes, int zeroed, int result);
  void (*free)(kz_context *, void *block);
  /* Records a failure and gives the status to return. */
  int (*fail)(kz_context *, unsigned site, const kz_word *values);
  void (*print)(kz_context *, unsigned site, const kz_word *values);
  int (*foreign)(kz_context *, unsigned function, const kz_word *args, kz_word *results);
  /* `id` tells a profile which kernel it is, as it does for a comparison. */
  int (*launch)(kz_context *, kz_kernel *, const void *uses, long long threads, int parallel,
                unsigned id);
  /* Waits until every lower thread has ended its turn, or until any thread has failed. */
  int (*await_turn)(kz_context *, long long thread);
  void (*end_turn)(kz_context *, long long thread);
  /* Whether `sizes[size] <= value`. */
  int (*reaches)(kz_context *, unsigned size, long long value, unsigned id);
} kz_runtime;
struct kz_context {
  const kz_runtime *runtime;
  long long workers, worker;
  const long long *sizes;
  /* Another thread may set it. A poll that finds it set returns the status 1. */
  const volatile unsigned char *halt;
};
";

/// The offset in bytes of each address in a kernel's `uses`, which is a struct with a field for each
/// of [`Kernel::uses`]. Any after a vector, whose alignment is the compiler's choice, is left out.
pub fn address_offsets(kernel: &Kernel) -> Vec<usize> {
    let (mut offsets, mut end) = (Vec::new(), 0_usize);
    for var in kernel.uses {
        let bytes = match var.ty {
            Type::Scalar(prim) => prim.bytes(),
            Type::Memory(_) => size_of::<u64>(),
            Type::Vector { .. } | Type::Mask { .. } => break,
        };
        let start = end.next_multiple_of(bytes);
        offsets.extend(matches!(var.ty, Type::Memory(_)).then_some(start));
        end = start + bytes;
    }
    offsets
}
