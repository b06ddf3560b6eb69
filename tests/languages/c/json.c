// Parses a record's `text`, turns every part of it into C's types, and writes it anew.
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
            wm_add_member(&builder, name, rebuild(it.value));
            if (wm_type_of(wm_field(value, name)) == WM_TYPE_ABSENT) wm_fail("wm_field misses `%s`", name);
        }
        return wm_finish_object(&builder);
    default: return wm_null();
    }
}

static void on_record(wm_context *cx, wm_json record) {
    size_t size;
    const char *text = wm_to_sized_text(wm_field(record, "text"), &size);
    wm_json duration = wm_field(record, "duration");
    wm_json value = wm_is_null(duration) ? rebuild(wm_parse(text, size)) : wm_int(wm_to_millis(duration));
    wm_emit(cx, WM_OBJECT({"id", wm_field(record, "id")}, {"value", value}));
}

void open_json(wm_setup *setup) { wm_run_operator(setup, (wm_operator){.on_record = on_record}); }
