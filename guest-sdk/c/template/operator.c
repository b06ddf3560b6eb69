// Counts the visits of each user.
#include <wasmill.h>

// The manifest keys this operator by `user`, so each user has a state of their own.
static wm_value *visits;

static void on_record(wm_context *cx, wm_json view) {
    // A view with no page fails here, and the rest of this function is then undone.
    const char *page = wm_to_text(wm_field(view, "page"));
    int64_t count = wm_to_int(wm_or(wm_value_get(cx, visits), wm_int(0))) + 1;
    wm_value_set(cx, visits, wm_int(count));
    wm_emit(cx, WM_OBJECT({"user", wm_key(cx)}, {"page", wm_text(page)}, {"visits", wm_int(count)}));
}

void wm_open(wm_setup *setup) {
    WM_SELECT(setup, "page");
    visits = wm_declare_value(setup, "visits", NULL);
    wm_run_operator(setup, (wm_operator){.on_record = on_record});
}
