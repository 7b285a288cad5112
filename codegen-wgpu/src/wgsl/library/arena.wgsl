// Blocks come from the arena in a row, and a thread reuses those that it has freed. A block is named
// by the position of its first word. The two words before hold its size and the next free block.

var<private> first_free_block: u32;

// The address of `count` elements of `2^shift` bytes, or 0 after a stop.
fn allocate(count: Long, shift: u32, site: u32) -> u32 {
    let bytes = shl64(min_u64(count, long(0u, 1u)), shift);
    let wanted = add64(shr_u64(add64(bytes, widen_u32(7u)), 3u), widen_u32(1u));
    if le_u64(wanted, widen_u32(uses.arena_words / 2u)) {
        var words = 2u * low(wanted);
        let reused = take_free_block(words);
        if reused != 0u { return (reused * 4u) >> shift; }

        // The thread's blocks are growing, so leave room for that.
        if first_free_block != 0u { words = min(words * 2u, uses.arena_words); }
        if atomicLoad(&status[ARENA_USED]) < uses.arena_words {
            let start = atomicAdd(&status[ARENA_USED], words);
            if start <= uses.arena_words - words {
                store_arena_u32(start, words);
                return ((start + 2u) * 4u) >> shift;
            }
        }
    }
    if stop(site) {
        // Other threads may need far less than this one, so their share is capped.
        let own = shl64(wanted, 3u);
        let everyone = mul64(own, widen_u32(min(uses.groups, 0x4000u) * group_size));
        atomicStore(&status[ARENA_IS_FULL], 1u);
        write_stop_value(0u, count);
        write_stop_value(1u, max_u64(own, min_u64(everyone, shl64(widen_u32(uses.arena_words), 6u))));
        write_stop_value(2u, widen_u32(uses.tag));
    }
    return 0u;
}

fn take_free_block(words: u32) -> u32 {
    var previous = 0u;
    var block = first_free_block;
    while block != 0u {
        let next = load_arena_u32(block - 1u);
        if load_arena_u32(block - 2u) >= words {
            if previous == 0u { first_free_block = next; } else { store_arena_u32(previous - 1u, next); }
            break;
        }
        previous = block;
        block = next;
    }
    return block;
}

fn free(address: u32, shift: u32) {
    if address == 0u { return; }
    let block = (address << shift) / 4u;
    store_arena_u32(block - 1u, first_free_block);
    first_free_block = block;
}

// The product of two extents, or the greatest `i64` if that overflows.
fn count_elements(a: Long, b: Long) -> Long {
    let product = mul64(a, b);
    let fits = eq64(mul_high_u64(a, b), Long()) & !is_negative64(product);
    return select(long(0xffffffffu, 0x7fffffffu), product, fits);
}
