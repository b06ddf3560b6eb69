// Selected fields, which come as columns, and the record that is made of them.
#include "column.h"
#include "guest.h"

// For each field, what comes before its value: ,"name":
static wmi_buffer *labels;

void wm_select(wm_setup *setup, const char *const *fields, size_t count) {
    wmi_span *names = wm_alloc(count * sizeof *names);
    setup->has_selection = true;
    labels = wmi_resize(NULL, count * sizeof *labels);
    wmi_index.members = wmi_resize(NULL, count * sizeof *wmi_index.members);
    wmi_index.count = count;
    for (size_t i = 0; i < count; i++) {
        names[i] = (wmi_span){(char *)fields[i], strlen(fields[i])};
        wmi_index.members[i].name = wmi_keep_name(fields[i]);
        labels[i] = (wmi_buffer){0};
        wmi_append(&labels[i], ",", 1);
        wmi_append_quoted(&labels[i], names[i].data, names[i].size);
        wmi_append(&labels[i], ":", 1);
    }
    wmi_host_select_fields(names, count);
}

const wmi_column *wmi_selected(const char *name) {
    for (size_t i = 0; i < wmi_index.count; i++) {
        if (strcmp(wmi_index.members[i].name, name) == 0) return &wmi_call.fields[i];
    }
    return NULL;
}

// Holds the current record.
static wmi_buffer room;

void wmi_prepare_records(void) {
    wmi_index.object = ABSENT;
    if (!wmi_setup.has_selection) return;
    size_t most = sizeof "{}";
    for (size_t i = 0; i < wmi_index.count; i++)
        most += labels[i].size + MOST_INT_BYTES + wmi_call.fields[i].text.size;
    wmi_reserve(&room, most);
}

wm_json wmi_record_of(const wmi_event *event) {
    if (!wmi_setup.has_selection) return (wm_json){wmi_call.records + event->start, event->size, "record"};
    char *start = room.data, *at = start;
    size_t row = event->start;
    for (size_t i = 0; i < wmi_index.count; i++) {
        const wmi_column *column = &wmi_call.fields[i];
        const char *text = NULL;
        size_t size = 0;
        if (wmi_gap(column, row) != GAP_MISSING) {
            text = at = wmi_put(at, labels[i].data, labels[i].size);
            at = wmi_put_json(at, column, row);
            size = (size_t)(at - text);
        }
        wmi_index.members[i].value.text = text;
        wmi_index.members[i].value.size = size;
    }
    // The brace takes the place of the first comma, if there is one.
    at += at == start;
    *start = '{';
    *at++ = '}';
    wmi_index.object.text = start;
    wmi_index.object.size = (size_t)(at - start);
    return (wm_json){start, (size_t)(at - start), "record"};
}
