// The short behaviours, and the choice among all.
#include <assert.h>
#include <string.h>

#include "suite.h"

static wm_value *sums;

static void add_to_pair(wm_context *cx, wm_json record) {
    wm_json old = wm_value_get(cx, sums);
    int64_t pair[] = {or_zero(wm_item(old, 0)), or_zero(wm_item(old, 1))};
    pair[wm_is_right(cx)] += wm_to_int(wm_field(record, wm_is_right(cx) ? "weight" : "n"));
    wm_value_set(cx, sums, WM_ARRAY(wm_int(pair[0]), wm_int(pair[1])));
    wm_set_timer(cx, WM_EVENT_TIME, 4000000000000);
}

static void emit_pair(wm_context *cx, wm_domain domain, wm_timestamp time) {
    assert(domain == WM_EVENT_TIME && time == 4000000000000);
    wm_emit(cx, WM_OBJECT({"key", wm_key(cx)}, {"sums", wm_value_get(cx, sums)}));
}

enum { MOST_KEYS = 16 };
static struct {
    char key[32];
    int64_t count;
} counts[MOST_KEYS];
static int64_t total;

static int64_t *count_of(wm_json key) {
    size_t i = 0;
    assert(key.size < sizeof counts[0].key);
    while (counts[i].key[0] && (counts[i].key[key.size] || memcmp(counts[i].key, key.text, key.size) != 0)) {
        i++;
        assert(i < MOST_KEYS);
    }
    memcpy(counts[i].key, key.text, key.size);
    return &counts[i].count;
}

static void count(wm_context *cx, wm_json record) {
    (void)record;
    int64_t own = ++*count_of(wm_key(cx));
    total++;
    wm_emit(cx, WM_OBJECT({"key", wm_key(cx)}, {"count", wm_int(own)}, {"total", wm_int(total)}));
}

static void save_counts(wm_snapshot *snapshot) {
    for (size_t i = 0; i < MOST_KEYS && counts[i].key[0]; i++) {
        wm_save(snapshot, wm_parse(counts[i].key, strlen(counts[i].key)), wm_int(counts[i].count));
    }
    wm_save(snapshot, wm_null(), wm_int(total));
}

static void restore_count(wm_json key, wm_json value) {
    *(wm_is_null(key) ? &total : count_of(key)) += wm_to_int(value);
}

static int64_t lag_ms;

static void reverse(wm_context *cx, wm_json record) {
    char *bytes = wm_alloc(record.size);
    for (size_t i = 0; i < record.size; i++) bytes[i] = record.text[record.size - 1 - i];
    wm_emit(cx, (wm_json){.text = bytes, .size = record.size});
    wm_emit_watermark(cx, wm_time(cx) - lag_ms);
}

static wm_json no_stats(void) { return add_stats(wm_null(), 0, 0); }

static wm_json add_record(wm_json stats, wm_json record) {
    return add_stats(stats, 1, wm_to_int(wm_field(record, "n")));
}

static wm_json merge_stats(wm_json stats, wm_json later) {
    return add_stats(stats, wm_to_int(wm_field(later, "count")), wm_to_int(wm_field(later, "sum")));
}

static wm_output sizes;

static void list_window(wm_window *window) {
    wm_builder ns = {0};
    int64_t size = 0;
    for (; wm_next(&window->records); size++) wm_add_item(&ns, wm_field(window->records.value, "n"));
    wm_member key = {"key", window->key}, start = {"start", wm_int(window->start)};
    wm_window_emit(window, WM_OBJECT(key, start, {"end", wm_int(window->end)}, {"ns", wm_finish_array(&ns)}));
    wm_window_emit_to(window, sizes, WM_OBJECT(key, start, {"size", wm_int(size)}));
}

void wm_open(wm_setup *setup) {
    const char *name = wm_to_text(wm_field(wm_config(setup), "operator"));
    if (strcmp(name, "script") == 0) {
        open_script(setup);
    } else if (strcmp(name, "json") == 0) {
        open_json(setup);
    } else if (strcmp(name, "echo") == 0) {
        open_echo(setup);
    } else if (strcmp(name, "columns") == 0) {
        open_columns(setup);
    } else if (strcmp(name, "rows") == 0) {
        open_rows(setup);
    } else if (strcmp(name, "pair") == 0) {
        sums = wm_declare_value(setup, "sums", NULL);
        wm_run_operator(setup, (wm_operator){.on_record = add_to_pair, .on_timer = emit_pair});
    } else if (strcmp(name, "memory") == 0) {
        wm_select(setup, NULL, 0);
        wm_run_operator(setup,
                        (wm_operator){.on_record = count, .save = save_counts, .restore = restore_count});
    } else if (strcmp(name, "reverse") == 0) {
        lag_ms = wm_to_int(wm_field(wm_config(setup), "lag_ms"));
        wm_run_operator(setup, (wm_operator){.on_record = reverse});
    } else if (strcmp(name, "aggregate") == 0) {
        wm_run_aggregate(setup, (wm_aggregate){.create = no_stats, .add = add_record, .merge = merge_stats});
    } else if (strcmp(name, "function") == 0) {
        sizes = wm_declare_output(setup, "sizes");
        wm_run_window_function(setup, list_window);
    } else {
        wm_fail("there is no operator \"%s\"", name);
    }
}
