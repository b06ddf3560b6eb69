// Runs of records for `on_batch`: their columns, their keys' values and their output.
#include "column.h"
#include "guest.h"

typedef struct {
    wm_batch batch;
    // That of each row, and that of each key's last row.
    wm_context *rows, **last_of_key;
} run;

static const run *run_of(const wm_batch *batch) { return (const run *)batch; }

#define FOR_ROWS(type, batch) ((type *)wm_alloc((batch)->rows * sizeof(type)))

static uint32_t run_length(uint32_t first) {
    const wmi_event *start = &wmi_call.events[first], *event = start + 1;
    const wmi_event *end = wmi_call.events + wmi_call.event_count;
    while (event < end && event->kind == EVENT_RECORD && event->input == start->input &&
           !wmi_is_timer_due(event)) {
        event++;
    }
    return (uint32_t)(event - start);
}

static run run_from(uint32_t first) {
    // For each slot, and last for no key, the place that its key had in some run.
    static wmi_buffer places;
    size_t needed = (wmi_call.slot_count + 1) * sizeof(uint32_t);
    if (places.size < needed) {
        size_t more = needed - places.size;
        memset(wmi_extend(&places, more), 0, more);
    }
    run it = {.batch.rows = run_length(first)};
    uint32_t *key_index = FOR_ROWS(uint32_t, &it.batch), key_count = 0;
    it.rows = FOR_ROWS(wm_context, &it.batch);
    it.last_of_key = FOR_ROWS(wm_context *, &it.batch);
    for (uint32_t row = 0; row < it.batch.rows; row++) {
        const wmi_event *event = &wmi_call.events[first + row];
        uint32_t *place =
            (uint32_t *)(void *)places.data + (event->slot == NO_SLOT ? wmi_call.slot_count : event->slot);
        if (*place >= key_count || it.last_of_key[*place]->event->slot != event->slot) *place = key_count++;
        it.rows[row] = (wm_context){event, first + row};
        it.last_of_key[*place] = &it.rows[row];
        key_index[row] = *place;
    }
    it.batch.key_count = key_count;
    it.batch.key_index = key_index;
    return it;
}

// Reads the head of the output command at `offset`, and returns the command's size.
INLINE size_t read_head(const char *output, size_t offset, wmi_head *head) {
    memcpy(head, output + offset, sizeof *head);
    return sizeof *head + head->a_size;
}

// Orders the run's output, which starts at `start`, by row. That of one row keeps its order.
static void sort_output(size_t start, uint32_t first, size_t rows) {
    size_t size = wmi_output.size - start, at = 0;
    wmi_head head;
    for (uint32_t latest = 0; at < size; latest = head.event) {
        size_t length = read_head(wmi_output.data, start + at, &head);
        if (head.event < latest) break;
        at += length;
    }
    if (at == size) return;
    const char *unsorted = wmi_copy(wmi_output.data + start, size, NULL).text;
    size_t *places = memset(wm_alloc((rows + 1) * sizeof *places), 0, (rows + 1) * sizeof *places);
    for (at = 0; at < size;) {
        size_t length = read_head(unsorted, at, &head);
        places[head.event - first + 1] += length;
        at += length;
    }
    for (size_t row = 0; row < rows; row++) places[row + 1] += places[row];
    for (at = 0; at < size;) {
        size_t length = read_head(unsorted, at, &head);
        wmi_put(wmi_output.data + start + places[head.event - first], unsorted + at, length);
        places[head.event - first] += length;
        at += length;
    }
}

uint32_t wmi_run_batch(uint32_t first) {
    const run it = run_from(first);
    size_t start = wmi_output.size;
    wmi_call.is_in_batch = true;
    wmi_setup.on_batch(&it.batch);
    wmi_call.is_in_batch = false;
    sort_output(start, first, it.batch.rows);
    return (uint32_t)it.batch.rows;
}

wm_context *wm_batch_row(const wm_batch *batch, size_t row) {
    if (row >= batch->rows) WM_PANIC("a batch of %zu rows has no row %zu", batch->rows, row);
    return &run_of(batch)->rows[row];
}

const wm_json *wm_batch_keys(const wm_batch *batch) {
    wm_json *keys = FOR_ROWS(wm_json, batch);
    for (size_t row = 0; row < batch->rows; row++) keys[row] = wm_key(&run_of(batch)->rows[row]);
    return keys;
}

const wm_timestamp *wm_batch_times(const wm_batch *batch) {
    wm_timestamp *times = FOR_ROWS(wm_timestamp, batch);
    for (size_t row = 0; row < batch->rows; row++) times[row] = wm_time(&run_of(batch)->rows[row]);
    return times;
}

// Where the run starts in the columns of selected fields.
static size_t first_row(const wm_batch *batch) { return run_of(batch)->rows->event->start; }

// The field's column, if each row of the run has a value of this kind in it.
static const wmi_column *full_column(const wm_batch *batch, const char *field, int kind) {
    const wmi_column *column = wmi_selected(field);
    if (!column || column->kind != kind) return NULL;
    for (size_t row = 0; column->gaps.size > 0 && row < batch->rows; row++) {
        if (wmi_gap(column, first_row(batch) + row) != GAP_NONE) return NULL;
    }
    return column;
}

const wm_json *wm_batch_values(const wm_batch *batch, const char *field) {
    const wmi_column *column = wmi_selected(field);
    wm_json *values = FOR_ROWS(wm_json, batch);
    for (size_t row = 0; row < batch->rows; row++) {
        const wmi_event *event = run_of(batch)->rows[row].event;
        values[row] =
            column ? wmi_json_at(column, event->start, field) : wm_field(wmi_record_of(event), field);
    }
    return values;
}

const int64_t *wm_batch_ints(const wm_batch *batch, const char *field) {
    const wmi_column *column = full_column(batch, field, COLUMN_INTEGER);
    if (column) return wmi_ints(column) + first_row(batch);
    const wm_json *values = wm_batch_values(batch, field);
    int64_t *ints = FOR_ROWS(int64_t, batch);
    for (size_t row = 0; row < batch->rows; row++) ints[row] = wm_to_int(values[row]);
    return ints;
}

const double *wm_batch_doubles(const wm_batch *batch, const char *field) {
    const wmi_column *column = full_column(batch, field, COLUMN_FLOAT);
    if (column) return wmi_doubles(column) + first_row(batch);
    column = full_column(batch, field, COLUMN_INTEGER);
    const wm_json *values = column ? NULL : wm_batch_values(batch, field);
    double *doubles = FOR_ROWS(double, batch);
    for (size_t row = 0; row < batch->rows; row++) {
        doubles[row] = column ? (double)wmi_ints(column)[first_row(batch) + row] : wm_to_double(values[row]);
    }
    return doubles;
}

const char *const *wm_batch_texts(const wm_batch *batch, const char *field) {
    const wmi_column *column = full_column(batch, field, COLUMN_TEXT);
    const wm_json *values = column ? NULL : wm_batch_values(batch, field);
    const char **texts = FOR_ROWS(const char *, batch);
    for (size_t row = 0; row < batch->rows; row++) {
        texts[row] = column ? wmi_string_at(column, first_row(batch) + row) : wm_to_text(values[row]);
    }
    return texts;
}

wm_json *wm_batch_get(const wm_batch *batch, wm_value *state) {
    wm_json *values = wm_alloc(batch->key_count * sizeof *values);
    for (size_t key = 0; key < batch->key_count; key++)
        values[key] = wm_value_get(run_of(batch)->last_of_key[key], state);
    return values;
}

void wm_batch_set(const wm_batch *batch, wm_value *state, const wm_json *values) {
    for (size_t key = 0; key < batch->key_count; key++) {
        wm_context *cx = run_of(batch)->last_of_key[key];
        if (values[key].text) {
            wm_value_set(cx, state, values[key]);
        } else {
            wm_value_clear(cx, state);
        }
    }
}

int64_t *wm_batch_get_ints(const wm_batch *batch, wm_value *state, int64_t fallback) {
    int64_t *ints = wm_alloc(batch->key_count * sizeof *ints);
    for (size_t key = 0; key < batch->key_count; key++) {
        wm_json value = wm_value_get(run_of(batch)->last_of_key[key], state);
        ints[key] = wm_is_null(value) ? fallback : wm_to_int(value);
    }
    return ints;
}

void wm_batch_set_ints(const wm_batch *batch, wm_value *state, const int64_t *values) {
    for (size_t key = 0; key < batch->key_count; key++) {
        char text[MOST_INT_BYTES];
        size_t size = (size_t)(wmi_put_int(text, values[key]) - text);
        wm_value_set(run_of(batch)->last_of_key[key], state, (wm_json){text, size, NULL});
    }
}

// Appends a label, and a row of the column after it.
INLINE void append_member(wmi_buffer *out, wm_json label, const wm_column *column, size_t row) {
    char *at = wmi_put(wmi_reserve(out, label.size + MOST_INT_BYTES), label.text, label.size);
    if (column->ints) at = wmi_put_int(at, column->ints[row]);
    out->size = (size_t)(at - out->data);
    if (column->ints) return;
    if (column->texts && column->texts[row]) {
        wmi_append_quoted(out, column->texts[row], wmi_length(column->texts[row]));
        return;
    }
    wm_json value = wmi_or_null(column->values    ? column->values[row]
                                : column->doubles ? wm_double(column->doubles[row])
                                                  : ABSENT);
    wmi_put(wmi_extend(out, value.size), value.text, value.size);
}

// What comes before a column's value in an object.
static wm_json label_of(const wm_column *column, bool is_first) {
    if (!column->name || !column->values + !column->ints + !column->doubles + !column->texts != 3) {
        wm_fail("a column of the output needs a name, and one of `values`, `ints`, `doubles` and `texts`");
    }
    wm_json name = wm_text(column->name);
    char *label = wm_alloc(name.size + 2);
    label[0] = is_first ? '{' : ',';
    *wmi_put(label + 1, name.text, name.size) = ':';
    return (wm_json){label, name.size + 2, NULL};
}

void wm_batch_emit_to(const wm_batch *batch, wm_output output, const wm_column *columns, size_t count) {
    wm_json *labels = wm_alloc(count * sizeof *labels);
    for (size_t i = 0; i < count; i++) labels[i] = label_of(&columns[i], i == 0);
    for (size_t row = 0; row < batch->rows && !wmi_has_failed; row++) {
        wmi_command(&wmi_output, COMMAND_EMIT, output.id, run_of(batch)->rows[row].index, 0, 0);
        size_t start = wmi_output.size;
        if (count == 0) wmi_append(&wmi_output, "{", 1);
        for (size_t i = 0; i < count; i++) append_member(&wmi_output, labels[i], &columns[i], row);
        *(char *)wmi_extend(&wmi_output, 1) = '}';
        uint32_t size = (uint32_t)(wmi_output.size - start);
        memcpy(wmi_output.data + start - sizeof(wmi_head) + offsetof(wmi_head, a_size), &size, sizeof size);
    }
}
