// The behaviour suite's guest, as tests/languages/README.md specifies it.
#include <wasmill.h>

void open_script(wm_setup *setup);
void open_echo(wm_setup *setup);
void open_columns(wm_setup *setup);
// Not part of the suite: tests/languages/c.rs checks the SDK's JSON and its batches with these.
void open_json(wm_setup *setup);
void open_rows(wm_setup *setup);

// A value as an integer, or 0 if there is none.
static inline int64_t or_zero(wm_json value) { return wm_to_int(wm_or(value, wm_int(0))); }

// Stats that may be absent, with more numbers added.
static inline wm_json add_stats(wm_json stats, int64_t count, int64_t sum) {
    return WM_OBJECT({"count", wm_int(or_zero(wm_field(stats, "count")) + count)},
                     {"sum", wm_int(or_zero(wm_field(stats, "sum")) + sum)});
}
