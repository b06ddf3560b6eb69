// The `echo` behaviour: any value goes through each kind of state.
#include "suite.h"

static wm_value *last;
static wm_list *all;
static wm_map *seen;

static void on_record(wm_context *cx, wm_json record) {
    wm_json v = wm_field(record, "v"), s = wm_field(record, "s");
    if (wm_type_of(v) == WM_TYPE_ABSENT) {
        wm_fail("no v");
        return;
    }
    wm_builder elements = {0};
    size_t count = 0;
    for (wm_cursor it = wm_list_all(cx, all); wm_next(&it); count++) wm_add_item(&elements, it.value);
    wm_emit(cx, WM_OBJECT({"v", v}, {"last", wm_value_get(cx, last)}, {"all", wm_finish_array(&elements)},
                          {"seen", wm_map_get(cx, seen, s)}));
    wm_value_set(cx, last, v);
    wm_map_set(cx, seen, s, v);
    if (count == 3) wm_list_clear(cx, all);
    wm_list_append(cx, all, v);
}

void open_echo(wm_setup *setup) {
    WM_SELECT(setup, "v", "s");
    last = wm_declare_value(setup, "last", NULL);
    all = wm_declare_list(setup, "all", NULL);
    seen = wm_declare_map(setup, "seen", NULL);
    wm_run_operator(setup, (wm_operator){.on_record = on_record});
}
