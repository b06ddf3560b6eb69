// The template's operator, a batch at a time.
#include "operators.h"

static wm_value *visits;

static void on_batch(const wm_batch *views) {
    const char *const *pages = wm_batch_texts(views, "page");
    int64_t *totals = wm_batch_get_ints(views, visits, 0);
    int64_t *counts = wm_alloc(views->rows * sizeof *counts);
    for (size_t row = 0; row < views->rows; row++) counts[row] = ++totals[views->key_index[row]];
    wm_batch_set_ints(views, visits, totals);
    WM_BATCH_EMIT(views, {"user", .values = wm_batch_keys(views)}, {"page", .texts = pages},
                  {"visits", .ints = counts});
}

void open_visits(wm_setup *setup) {
    WM_SELECT(setup, "page");
    visits = wm_declare_value(setup, "visits", NULL);
    wm_run_batch_operator(setup, (wm_batch_operator){.on_batch = on_batch});
}
