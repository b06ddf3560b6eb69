// The two kinds of code that a window can run.
#include <stdlib.h>

#include "guest.h"

static const wm_aggregate *const aggregate = &wmi_setup.aggregate;

// Frees what the host handed over, and returns a copy that lasts as the handler's values do.
static wm_json take(char *text, size_t size, const char *name) {
    wm_json value = wmi_copy(text, size, name);
    free(text);
    return value;
}

EXPORT("aggregate", "create") wmi_answer *wmi_create(void) { return wmi_answer_json(aggregate->create()); }

EXPORT("aggregate", "add") wmi_answer *wmi_add(char *text, size_t size, wmi_span *records, size_t count) {
    wmi_buffer sum = {text, size, size};
    for (size_t i = 0; i < count; i++) {
        wm_json record = take(records[i].data, records[i].size, "record");
        if (!wm_failed())
            wmi_assign(&sum, aggregate->add((wm_json){sum.data, sum.size, "accumulator"}, record));
        wmi_free_values();
    }
    free(records);
    return wmi_answer_json(take(sum.data, sum.size, NULL));
}

EXPORT("aggregate", "merge") wmi_answer *wmi_merge(char *first, size_t first_size, char *later, size_t size) {
    wm_json earlier = take(first, first_size, "accumulator");
    return wmi_answer_json(aggregate->merge(earlier, take(later, size, "accumulator")));
}

EXPORT("aggregate", "result") wmi_answer *wmi_result(char *text, size_t size) {
    wm_json accumulator = take(text, size, "accumulator");
    return wmi_answer_json(aggregate->result ? aggregate->result(accumulator) : accumulator);
}

// The host's page, of which the records from `records_read` on have not been freed.
static wmi_span *records;
static size_t record_count, records_read;

static void free_page(void) {
    while (records_read < record_count) free(records[records_read++].data);
    free(records);
    records = NULL;
    record_count = records_read = 0;
}

static bool next_record(wm_cursor *cursor) {
    if (records_read == record_count) {
        free_page();
        wmi_span page;
        wmi_host_next_page(&page);
        records = (void *)page.data;
        record_count = page.size;
        if (record_count == 0) return false;
    }
    wmi_span record = records[records_read++];
    cursor->value = take(record.data, record.size, "record");
    return true;
}

EXPORT("window-function", "on-window")
wmi_answer *wmi_on_window(char *key, size_t size, bool has_bounds, wm_timestamp start, wm_timestamp end) {
    wm_window window = {take(key, size, "key"), WM_NO_TIME, WM_NO_TIME, {.advance = next_record}};
    if (size == 0) window.key.text = NULL;
    if (has_bounds) {
        window.start = start;
        window.end = end;
    }
    wmi_setup.on_window(&window);
    free_page();
    return wmi_answer_with(NULL, 0);
}

void wm_window_emit(wm_window *window, wm_json record) { wm_window_emit_to(window, (wm_output){0}, record); }

void wm_window_emit_to(wm_window *window, wm_output output, wm_json record) {
    (void)window;
    record = wmi_or_null(record);
    wmi_host_emit(output.id, record.text, record.size);
}
