// The current record or timer, and its output.
#include "column.h"
#include "guest.h"

void *wmi_first_slot_of(const wm_context *cx, wmi_state *state, size_t item_size) {
    if (!state) WM_PANIC("a state is used that wm_open did not declare");
    uint32_t slot = wmi_slot_number(state, cx->event);
    if (slot == NO_SLOT) {
        wm_fail("the state `%s` " NEEDS_KEY, state->name);
        return NULL;
    }
    state->slots =
        wmi_zeroed_for_call((state->kind < STATE_SPLIT_LIST ? wmi_call.slot_count : 1) * item_size);
    return state->slots + slot * item_size;
}

wm_json wm_key(const wm_context *cx) {
    if (cx->event->slot == NO_SLOT) return (wm_json){.name = "key"};
    wmi_span key = wmi_text_at(&wmi_call.keys, cx->event->slot);
    return (wm_json){key.data, key.size, "key"};
}

wm_timestamp wm_time(const wm_context *cx) {
    if (cx->event->time != WM_NO_TIME) return cx->event->time;
    wm_fail("the record has no time; give its source a `time` in the manifest");
    return 0;
}

wm_timestamp wm_watermark(const wm_context *cx) { return cx->event->watermark; }

wm_timestamp wm_now(const wm_context *cx) {
    (void)cx;
    return wmi_call.now;
}

bool wm_is_right(const wm_context *cx) { return cx->event->kind == EVENT_RECORD && cx->event->input == 1; }

INLINE void emit(const wm_context *cx, uint32_t output, wm_json record) {
    record = wmi_or_null(record);
    wmi_put(wmi_command(&wmi_output, COMMAND_EMIT, output, cx->index, record.size, 0), record.text,
            record.size);
}

void wm_emit(wm_context *cx, wm_json record) { emit(cx, 0, record); }

void wm_emit_to(wm_context *cx, wm_output output, wm_json record) { emit(cx, output.id, record); }

void wm_emit_watermark(wm_context *cx, wm_timestamp time) {
    memcpy(wmi_command(&wmi_output, COMMAND_EMIT_WATERMARK, 0, cx->index, sizeof time, 0), &time,
           sizeof time);
}
