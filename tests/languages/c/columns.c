// The behaviours that take a batch at a time.
#include <inttypes.h>

#include "suite.h"

static wm_value *total, *previous;

static void add_up(const wm_batch *batch) {
    const int64_t *n = wm_batch_ints(batch, "n");
    int64_t *totals = wm_batch_get_ints(batch, total, 0), *running = wm_alloc(batch->rows * sizeof *running);
    for (size_t row = 0; row < batch->rows; row++) {
        if (n[row] % 13 == 0) wm_fail("refused %" PRId64, n[row]);
        running[row] = totals[batch->key_index[row]] += n[row];
    }
    wm_batch_set_ints(batch, total, totals);
    WM_BATCH_EMIT(batch, {"key", .values = wm_batch_keys(batch)}, {"s", .texts = wm_batch_texts(batch, "s")},
                  {"total", .ints = running});
}

void open_columns(wm_setup *setup) {
    WM_SELECT(setup, "n", "s");
    total = wm_declare_value(setup, "total", NULL);
    wm_run_batch_operator(setup, (wm_batch_operator){.on_batch = add_up});
}

// Emits each row's time and `x`, and then, last row first, the `v` of the key's previous row. A negative `x`
// asks for a timer.
static void mix_output(const wm_batch *batch) {
    const double *x = wm_batch_doubles(batch, "x");
    const wm_json *v = wm_batch_values(batch, "v");
    wm_json *latest = wm_batch_get(batch, previous), *before = wm_alloc(batch->rows * sizeof *before);
    for (size_t row = 0; row < batch->rows; row++) {
        if (x[row] < 0) wm_set_timer(wm_batch_row(batch, row), WM_EVENT_TIME, 0);
        before[row] = latest[batch->key_index[row]];
        latest[batch->key_index[row]] = v[row];
    }
    wm_batch_set(batch, previous, latest);
    WM_BATCH_EMIT(batch, {"t", .ints = wm_batch_times(batch)}, {"x", .doubles = x});
    for (size_t row = batch->rows; row-- > 0;)
        wm_emit(wm_batch_row(batch, row), WM_OBJECT({"before", before[row]}));
}

void open_rows(wm_setup *setup) {
    if (wm_to_bool(wm_field(wm_config(setup), "selects"))) WM_SELECT(setup, "x", "v");
    previous = wm_declare_value(setup, "previous", NULL);
    wm_run_batch_operator(setup, (wm_batch_operator){.on_batch = mix_output});
}
