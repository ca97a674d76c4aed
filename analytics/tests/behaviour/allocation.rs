//! The steady state allocates nothing per record.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use trundle_analytics::text::{Decoder, Format};

use crate::{Rig, seconds};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn text_goes_through_a_pipeline_and_out_as_json_without_allocating() {
    for (format, header, line) in [
        (
            Format::Json,
            "",
            "{\"room\":\"attic\",\"n\":{\"y\":2},\"x\":1.5}\n",
        ),
        (Format::Csv, "room,x\n", "attic,1.5\n"),
        (Format::Plotter, "", "room:3,x:1.5\n"),
    ] {
        let Rig { mut graph, .. } = Rig::steps(
            "{ filter = 'x > 0 && known(room)' }, { map = { f = 'x * 1.8 + 32' } },
             { window = { last = 8, by = 'room', compute = { a = 'mean(f)', m = 'median(x)' } } },
             { deadband = { field = 'a', band = [0, 1], by = 'room' } }, { select = ['room', 'a'] }",
        );
        let (input, mut json) = (graph.stream("in").unwrap(), Vec::new());
        let mut decoder = Decoder::new(format, &[], None);
        let mut feed = |text: &str| {
            decoder.feed(text.as_bytes(), seconds(0.0), |record| {
                json.clear();
                graph.push(input, record, seconds(0.0), |_, record| {
                    record.write_json(&mut json)
                });
            });
        };
        feed(header);
        (0..100).for_each(|_| feed(line));
        let before = ALLOCATIONS.get();
        (0..1000).for_each(|_| feed(line));
        assert_eq!(ALLOCATIONS.get() - before, 0, "{format:?}");
        assert_eq!(graph.stats("p").unwrap().records_out, 1100);
    }
}
