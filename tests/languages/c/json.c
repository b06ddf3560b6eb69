// Parses a record's `text`, turns every part of it into C's types, and writes it anew.
#include <math.h>
#include <string.h>

#include "suite.h"

static wm_json rebuild(wm_json value) {
    wm_builder builder = {0};
    size_t size;
    switch (wm_type_of(value)) {
    case WM_TYPE_BOOL: return wm_bool(wm_to_bool(value));
    case WM_TYPE_NUMBER:
        for (size_t i = 0; i < value.size; i++) {
            if (strchr(".eE", value.text[i])) return wm_double(wm_to_double(value));
        }
        return wm_int(wm_to_int(value));
    case WM_TYPE_TEXT: {
        const char *text = wm_to_sized_text(value, &size);
        return wm_sized_text(text, size);
    }
    case WM_TYPE_ARRAY:
        for (wm_children it = wm_children_of(value); wm_next_child(&it);)
            wm_add_item(&builder, rebuild(it.value));
        return wm_finish_array(&builder);
    case WM_TYPE_OBJECT:
        for (wm_children it = wm_children_of(value); wm_next_child(&it);) {
            const char *name = wm_to_text(it.name);
            wm_add_member(&builder, name, rebuild(wm_field(value, name)));
        }
        return wm_finish_object(&builder);
    default: return wm_null();
    }
}

// Each of these would make text that is not JSON.
static wm_json misbuild(int64_t mistake) {
    wm_builder builder = {0};
    wm_add_item(&builder, wm_null());
    if (mistake == 0) return wm_finish_object(&builder);
    if (mistake == 1) return WM_OBJECT({NULL, wm_null()});
    wm_add_member(&builder, "a", wm_null());
    return wm_finish_array(&builder);
}

static wm_map *map;

// What the items of an array come back as, once they are the keys of a map.
static wm_json as_map_keys(wm_context *cx, const char *text) {
    for (wm_children it = wm_children_of(wm_parse(text, strlen(text))); wm_next_child(&it);)
        wm_map_set(cx, map, it.value, wm_null());
    wm_builder keys = {0};
    for (wm_cursor it = wm_map_all(cx, map); wm_next(&it);) wm_add_item(&keys, it.key);
    return wm_finish_array(&keys);
}

static wm_json store_infinity(wm_context *cx, double sign) {
    wm_map_set(cx, map, wm_int(0), WM_ARRAY(wm_double(sign * INFINITY)));
    return wm_null();
}

static wm_json answer(wm_context *cx, wm_json record) {
    wm_json keys = wm_field(record, "keys");
    if (!wm_is_null(keys)) return as_map_keys(cx, wm_to_text(keys));
    wm_json sign = wm_field(record, "sign");
    if (!wm_is_null(sign)) return store_infinity(cx, wm_to_double(sign));
    wm_json duration = wm_field(record, "duration"), mistake = wm_field(record, "mistake");
    if (!wm_is_null(duration)) return wm_int(wm_to_millis(duration));
    if (!wm_is_null(mistake)) return misbuild(wm_to_int(mistake));
    size_t size;
    const char *text = wm_to_sized_text(wm_field(record, "text"), &size);
    return rebuild(wm_parse(text, size));
}

static void on_record(wm_context *cx, wm_json record) {
    wm_emit(cx, WM_OBJECT({"id", wm_field(record, "id")}, {"value", answer(cx, record)}));
}

void open_json(wm_setup *setup) {
    map = wm_declare_map(setup, "map", NULL);
    wm_run_operator(setup, (wm_operator){.on_record = on_record});
}
