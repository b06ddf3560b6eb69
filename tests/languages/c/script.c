// The `script` behaviour: each record says what to do with state and timers.
#include <inttypes.h>
#include <string.h>

#include "suite.h"

static uint16_t version;
static wm_value *seq, *last;
static wm_list *list, *split, *united;
static wm_map *by_n, *by_s, *by_pair, *rules;
static wm_fold *most, *stats;
static wm_output alarms;
static wm_counter *handled;
static wm_gauge *last_n, *last_n_again;

static wm_json next_seq(wm_context *cx) {
    wm_json next = wm_int(or_zero(wm_value_get(cx, seq)) + 1);
    wm_value_set(cx, seq, next);
    return next;
}

static void add(wm_context *cx, wm_json n, wm_json s) {
    wm_value_set(cx, last, n);
    wm_list_append(cx, list, n);
    wm_list_append(cx, split, n);
    wm_list_append(cx, united, n);
    wm_fold_add(cx, most, n);
    wm_fold_add(cx, stats, n);
    wm_map_set(cx, by_n, n, wm_value_get(cx, seq));
    wm_map_set(cx, by_pair, WM_ARRAY(s, n), n);
    wm_map_set(cx, by_s, s, wm_int(or_zero(wm_map_get(cx, by_s, s)) + wm_to_int(n)));
}

static void clear(wm_context *cx) {
    wm_value_clear(cx, last);
    wm_list_clear(cx, list);
    wm_list_clear(cx, split);
    wm_list_clear(cx, united);
    wm_fold_clear(cx, most);
    wm_fold_clear(cx, stats);
    wm_map_clear(cx, by_n);
    wm_map_clear(cx, by_pair);
    wm_map_clear(cx, by_s);
}

static wm_json first(size_t count, wm_cursor cursor) {
    wm_builder all = {0};
    for (wm_position mark = wm_mark(); count-- > 0 && wm_next(&cursor); wm_release(mark)) {
        wm_add_item(&all, cursor.key.text ? WM_ARRAY(cursor.key, cursor.value) : cursor.value);
    }
    return wm_finish_array(&all);
}

static wm_json all(wm_cursor cursor) { return first(SIZE_MAX, cursor); }

static void show(wm_context *cx, wm_json n, wm_json s) {
    const wm_member row[] = {
        {"key", wm_key(cx)},
        {"time", wm_int(wm_time(cx))},
        {"watermark", wm_watermark(cx) == WM_NO_TIME ? wm_null() : wm_int(wm_watermark(cx))},
        {"clock", wm_bool(wm_now(cx) > 1600000000000)},
        {"seq", wm_value_get(cx, seq)},
        {"last", wm_value_get(cx, last)},
        {"most", wm_fold_get(cx, most)},
        {"stats", wm_fold_get(cx, stats)},
        {"list", all(wm_list_all(cx, list))},
        {"split", all(wm_list_all(cx, split))},
        {"union", all(wm_list_all(cx, united))},
        {"by_n", all(wm_map_all(cx, by_n))},
        {"by_s", all(wm_map_all(cx, by_s))},
        {"by_pair", all(wm_map_all(cx, by_pair))},
        {"rules", all(wm_map_all(cx, rules))},
        {"from", first(3, wm_map_from(cx, by_n, n))},
        {"rule", wm_map_get(cx, rules, s)},
    };
    wm_emit(cx, wm_object(row, sizeof row / sizeof *row));
}

static void on_record(wm_context *cx, wm_json step) {
    const char *op = wm_to_text(wm_field(step, "op"));
    wm_json n = wm_field(step, "n"), s = wm_field(step, "s");
    int64_t number = wm_to_int(n);
    wm_domain domain = strstr(op, "-clock") ? WM_PROCESSING_TIME : WM_EVENT_TIME;
    next_seq(cx);
    wm_counter_add(handled, 1);
    // The later write counts, whichever declaration it goes through.
    wm_gauge_set(last_n, -1);
    wm_gauge_set(last_n_again, wm_to_double(n));
    if (strcmp(op, "add") == 0) {
        add(cx, n, s);
    } else if (strcmp(op, "fill") == 0) {
        for (int64_t i = 0; i < number; i++) {
            wm_list_append(cx, list, wm_int(i));
            wm_map_set(cx, by_n, wm_int(i), wm_int(i));
        }
    } else if (strcmp(op, "remove") == 0) {
        wm_value_clear(cx, last);
        wm_map_remove(cx, by_n, n);
        wm_map_remove(cx, by_s, s);
    } else if (strcmp(op, "clear") == 0) {
        clear(cx);
    } else if (strcmp(op, "show") == 0) {
        show(cx, n, s);
    } else if (strcmp(op, "set") == 0 || strcmp(op, "set-clock") == 0) {
        wm_set_timer(cx, domain, number);
    } else if (strcmp(op, "cancel") == 0 || strcmp(op, "cancel-clock") == 0) {
        wm_cancel_timer(cx, domain, number);
    } else if (strcmp(op, "log") == 0) {
        wm_log(WM_WARN, "note %" PRId64, number);
    } else if (strcmp(op, "fail") == 0 || strcmp(op, "panic") == 0) {
        add(cx, n, s);
        show(cx, n, s);
        wm_set_timer(cx, domain, number);
        if (strcmp(op, "panic") == 0) WM_PANIC("refused %" PRId64, number);
        wm_fail("refused %" PRId64, number);
    } else {
        wm_fail("there is no op \"%s\"", op);
    }
}

static void on_timer(wm_context *cx, wm_domain domain, wm_timestamp time) {
    bool is_event = domain == WM_EVENT_TIME;
    wm_json next = next_seq(cx), watermark = is_event ? wm_int(wm_watermark(cx)) : wm_null();
    wm_emit_to(
        cx, alarms,
        WM_OBJECT({"key", wm_key(cx)}, {"seq", next}, {"time", wm_int(time)}, {"watermark", watermark}));
    if (is_event && time % 5 == 0) wm_set_timer(cx, domain, time + 60001);
    if (is_event && time % 11 == 0) wm_fail("refused %" PRId64, time);
}

static void on_broadcast(wm_context *cx, wm_json rule) {
    wm_json s = wm_field(rule, "s"), n = wm_field(rule, "n");
    if (wm_is_null(n)) {
        wm_map_remove(cx, rules, s);
    } else {
        wm_map_set(cx, rules, s, n);
    }
}

static wm_json migrate(uint16_t from, wm_json old) {
    return wm_int(wm_to_int(old) + 1000 * (version - from));
}

static wm_json higher(wm_json a, wm_json b) { return wm_to_int(a) > wm_to_int(b) ? a : b; }

static wm_json add_number(wm_json sum, wm_json n) { return add_stats(sum, 1, wm_to_int(n)); }

void open_script(wm_setup *setup) {
    wm_json config = wm_config(setup);
    version = (uint16_t)wm_to_int(wm_field(config, "version"));
    wm_state_options versioned = {
        .ttl_ms = or_zero(wm_field(config, "ttl_ms")), .version = version, .migrate = migrate};
    wm_state_options hourly = {.ttl_ms = 3600000, .ttl_domain = WM_PROCESSING_TIME};
    seq = wm_declare_value(setup, "seq", NULL);
    last = wm_declare_value(setup, "last", &versioned);
    list = wm_declare_list(setup, "list", &versioned);
    by_n = wm_declare_map(setup, "by_n", &versioned);
    by_s = wm_declare_map(setup, "by_s", NULL);
    by_pair = wm_declare_map(setup, "by_pair", NULL);
    most = wm_declare_reducing(setup, "most", higher, &hourly);
    stats = wm_declare_aggregating(setup, "stats", add_number, NULL);
    split = wm_declare_split_list(setup, "split", NULL);
    united = wm_declare_union_list(setup, "union", NULL);
    rules = wm_declare_broadcast(setup, "rules", NULL);
    alarms = wm_declare_output(setup, "alarms");
    handled = wm_declare_counter(setup, "handled");
    last_n = wm_declare_gauge(setup, "last_n");
    last_n_again = wm_declare_gauge(setup, "last_n");
    WM_SELECT(setup, "op", "n", "s");
    wm_run_operator(
        setup, (wm_operator){.on_record = on_record, .on_timer = on_timer, .on_broadcast = on_broadcast});
}
