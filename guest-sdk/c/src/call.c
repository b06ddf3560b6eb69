// The column interface's loop over events.
#include <stdlib.h>

#include "column.h"
#include "guest.h"

_Static_assert(sizeof(wmi_event) == 32, "an event is read where it lies");

struct wmi_call wmi_call;
wmi_buffer wmi_output, wmi_map_writes, wmi_other_writes;

void *wmi_zeroed_for_call(size_t size) { return memset(wmi_take(&wmi_call.memory, size), 0, size); }

void wmi_grow_for_call(wmi_buffer *buffer, size_t more) {
    if (more <= buffer->capacity - buffer->size) return;
    size_t capacity = wmi_aligned(buffer->size + more + buffer->capacity);
    char *data = wmi_take(&wmi_call.memory, capacity);
    wmi_put(data, buffer->data, buffer->size);
    buffer->data = data;
    buffer->capacity = capacity;
}

static void dispatch_other(wm_context *cx) {
    const wm_operator *code = &wmi_setup.code;
    const wmi_event *event = cx->event;
    if (event->kind == EVENT_BROADCAST && code->on_broadcast) {
        code->on_broadcast(cx, (wm_json){wmi_call.records + event->start, event->size, "record"});
    } else if (event->kind == EVENT_BROADCAST) {
        wm_fail("the manifest gives the operator a `broadcast` input, but it has no `on_broadcast`");
    } else if (event->kind > EVENT_BROADCAST) {
        wm_fail("this SDK knows no event of kind %d", event->kind);
    } else if (!code->on_timer) {
        wm_fail("a timer fired, but the operator has no `on_timer`");
    } else if (!wmi_is_cancelled(cx->index)) {
        code->on_timer(cx, (wm_domain)(event->kind - EVENT_TIMER), event->time);
    }
}

// Handles an event, or a run of records that starts with it, and returns the number of events.
static uint32_t dispatch(uint32_t index) {
    static wm_context cx;
    cx.event = &wmi_call.events[index];
    cx.index = index;
    if (cx.event->kind != EVENT_RECORD) {
        dispatch_other(&cx);
    } else if (wmi_setup.on_batch) {
        return wmi_run_batch(index);
    } else {
        wmi_setup.code.on_record(&cx, wmi_record_of(cx.event));
    }
    return 1;
}

// Replaces all that a failed event did with the command `fail`.
RARE static void take_back(uint32_t index, size_t output_size, size_t writes_size) {
    const char *message = wm_take_failure();
    size_t size = strlen(message);
    wmi_undo_changes();
    wmi_output.size = output_size;
    wmi_other_writes.size = writes_size;
    wmi_map_writes.size = wmi_call.earlier_map_bytes;
    wmi_put(wmi_command(&wmi_output, COMMAND_FAIL, 0, index, size, 0), message, size);
}

// Returns how many events were handled. After a failure that stands, `*is_next_bad` says whether the next
// event alone is at fault.
static uint32_t handle_events(bool *is_next_bad) {
    uint32_t index = 0;
    while (index < wmi_call.event_count && !wmi_is_timer_due(&wmi_call.events[index]) &&
           !wmi_is_call_full()) {
        size_t output_size = wmi_output.size, writes_size = wmi_other_writes.size;
        wmi_call.earlier_map_bytes = wmi_map_writes.size;
        wmi_call.has_applied = false;
        wmi_forget_changes();
        uint32_t count = dispatch(index);
        wmi_free_values();
        if (wmi_has_failed) {
            *is_next_bad = count == 1;
            if (count > 1 || wmi_call.has_applied) break;
            take_back(index, output_size, writes_size);
        }
        index += count;
    }
    return index;
}

static void close_states(void) {
    for (wmi_state *state = wmi_setup.newest_state; state; state = state->older) {
        bool is_value =
            state->kind == STATE_VALUE || state->kind == STATE_REDUCING || state->kind == STATE_AGGREGATING;
        if (state->slots && is_value) wmi_write_values(state);
        state->slots = NULL;
    }
    wmi_free_arena(&wmi_call.memory);
}

static wmi_answer *answer_call(uint32_t handled, bool is_next_bad) {
    static wmi_commands commands[3];
    wmi_answer *answer = wmi_answer_with(NULL, 0);
    if (answer->is_error) {
        wmi_span message = answer->list;
        answer->failure.has_event = is_next_bad;
        answer->failure.event = handled;
        answer->failure.message = message;
        return answer;
    }
    const wmi_buffer *buffers[] = {&wmi_output, &wmi_map_writes, &wmi_other_writes};
    size_t count = 0;
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) {
        if (buffers[i]->size > 0) commands[count++].buffer = (wmi_span){buffers[i]->data, buffers[i]->size};
    }
    answer->handled.count = handled;
    answer->handled.commands = (wmi_span){(char *)commands, count};
    return answer;
}

// The ABI passes the column of keys part by part.
EXPORT("column-handler", "on-columns")
wmi_answer *wmi_on_columns(wmi_event *events, size_t event_bytes, uint32_t kind, char *gaps, size_t gap_bytes,
                           char *data, size_t data_bytes, char *text, size_t text_bytes, char *ends,
                           size_t end_bytes, wmi_column *fields, size_t field_count, char *records,
                           size_t record_bytes, wm_timestamp now) {
    (void)record_bytes;
    wmi_column keys = {
        (uint8_t)kind, {gaps, gap_bytes}, {data, data_bytes}, {text, text_bytes}, {ends, end_bytes}};
    wmi_call = (struct wmi_call){.events = events,
                                 .event_count = (uint32_t)(event_bytes / sizeof *events),
                                 .slot_count = (uint32_t)wmi_rows(&keys),
                                 .keys = keys,
                                 .fields = fields,
                                 .records = records,
                                 .now = now,
                                 .round = 1,
                                 .due_at = INT64_MAX};
    wmi_output.size = wmi_map_writes.size = wmi_other_writes.size = 0;
    wmi_prepare_records();
    bool is_next_bad = false;
    uint32_t handled = handle_events(&is_next_bad);
    close_states();
    wmi_free_column(&keys);
    for (size_t i = 0; i < field_count; i++) wmi_free_column(&fields[i]);
    free(fields);
    free(events);
    free(records);
    return answer_call(handled, is_next_bad);
}
