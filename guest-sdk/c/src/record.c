// Selected fields, which come as columns, and the record that is made of them.
#include "column.h"
#include "guest.h"

// For each field, what comes before its value: ,"name":
static wmi_buffer *labels;

// The place of a field among the selected ones, or their number if it is not one of them.
static size_t place_of(const char *name) {
    size_t place = 0;
    while (place < wmi_index.count && strcmp(wmi_index.members[place].name, name) != 0) place++;
    return place;
}

// As the host does, this adds to the earlier calls and skips a name that it has.
void wm_select(wm_setup *setup, const char *const *fields, size_t count) {
    wmi_span *names = wm_alloc(count * sizeof *names);
    size_t most = wmi_index.count + count;
    setup->has_selection = true;
    labels = wmi_resize(labels, most * sizeof *labels);
    wmi_index.members = wmi_resize(wmi_index.members, most * sizeof *wmi_index.members);
    for (size_t i = 0; i < count; i++) {
        names[i] = (wmi_span){(char *)fields[i], strlen(fields[i])};
        size_t place = place_of(fields[i]);
        if (place < wmi_index.count) continue;
        wmi_index.count++;
        wmi_index.members[place].name = wmi_keep_name(fields[i]);
        labels[place] = (wmi_buffer){0};
        wmi_append(&labels[place], ",", 1);
        wmi_append_quoted(&labels[place], names[i].data, names[i].size);
        wmi_append(&labels[place], ":", 1);
    }
    wmi_host_select_fields(names, count);
}

const wmi_column *wmi_selected(const char *name) {
    size_t place = place_of(name);
    return place < wmi_index.count ? &wmi_call.fields[place] : NULL;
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
