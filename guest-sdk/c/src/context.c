// The current record or timer, and the commands that are given on its behalf.
#include <string.h>

#include "guest.h"

#define NEEDS_KEY "needs a key: the operator has no `key` in the manifest, or this is a broadcast record"

wm_json wmi_next_item(const char *list, size_t *offset) {
    uint32_t size;
    memcpy(&size, list + *offset, sizeof size);
    *offset += sizeof size;
    if (size == NO_VALUE) return ABSENT;
    *offset += size;
    return (wm_json){list + *offset - size, size, NULL};
}

void wmi_command(wm_context *cx, wmi_code code, uint32_t target, uint32_t event, wm_json a, wm_json b) {
    const uint32_t header[] = {code | target << 16, event, (uint32_t)a.size, (uint32_t)b.size};
    memcpy(wmi_extend(&cx->commands, sizeof header), header, sizeof header);
    wmi_append(&cx->commands, a.text, a.size);
    wmi_append(&cx->commands, b.text, b.size);
}

void *wmi_slot_of(const wm_context *cx, wmi_state *state, size_t item_size) {
    if (!state) WM_PANIC("a state is used that wm_open did not declare");
    uint32_t slot = state->kind < STATE_SPLIT_LIST ? cx->event->slot : 0;
    if (slot == NO_SLOT) {
        wm_fail("the state `%s` " NEEDS_KEY, state->name);
        return NULL;
    }
    size_t needed = (cx->slot_count + 1) * item_size;
    if (state->slots.size < needed) {
        size_t more = needed - state->slots.size;
        memset(wmi_extend(&state->slots, more), 0, more);
    }
    return state->slots.data + slot * item_size;
}

wm_json wm_key(const wm_context *cx) {
    return cx->event->slot == NO_SLOT ? (wm_json){.name = "key"} : cx->slots[cx->event->slot].key;
}

wm_timestamp wm_time(const wm_context *cx) {
    if (cx->event->time != WM_NO_TIME) return cx->event->time;
    wm_fail("the record has no time; give its source a `time` in the manifest");
    return 0;
}

wm_timestamp wm_watermark(const wm_context *cx) { return cx->event->watermark; }

wm_timestamp wm_now(const wm_context *cx) { return cx->now; }

bool wm_is_right(const wm_context *cx) { return cx->event->kind == EVENT_RECORD && cx->event->input == 1; }

void wm_emit(wm_context *cx, wm_json record) { wm_emit_to(cx, (wm_output){0}, record); }

void wm_emit_to(wm_context *cx, wm_output output, wm_json record) {
    wmi_command(cx, COMMAND_EMIT, output.id, cx->index, wmi_or_null(record), ABSENT);
}

static void give_time(wm_context *cx, wmi_code code, uint32_t target, wm_timestamp time) {
    wmi_command(cx, code, target, cx->index, (wm_json){(const char *)&time, sizeof time, NULL}, ABSENT);
}

void wm_emit_watermark(wm_context *cx, wm_timestamp time) { give_time(cx, COMMAND_EMIT_WATERMARK, 0, time); }

static bool give_timer(wm_context *cx, wmi_code code, wm_domain domain, wm_timestamp time) {
    if (cx->event->slot == NO_SLOT) {
        wm_fail("a timer " NEEDS_KEY);
        return false;
    }
    give_time(cx, code, domain, time);
    return true;
}

void wm_set_timer(wm_context *cx, wm_domain domain, wm_timestamp time) {
    if (!give_timer(cx, COMMAND_SET_TIMER, domain, time)) return;
    if (domain == WM_PROCESSING_TIME && time > cx->now) return;
    wm_timestamp due_at = domain == WM_EVENT_TIME ? time : INT64_MIN;
    cx->has_timer = true;
    if (due_at < cx->due_at) cx->due_at = due_at;
}

void wm_cancel_timer(wm_context *cx, wm_domain domain, wm_timestamp time) {
    if (!give_timer(cx, COMMAND_CANCEL_TIMER, domain, time)) return;
    // The chain starts with the latest.
    uint32_t i = cx->slots[cx->event->slot].first_timer;
    for (; i != NO_EVENT && i > cx->index; i = cx->links[i].next_timer) {
        const wmi_event *timer = &cx->events[i];
        if (timer->time == time && timer->kind == EVENT_TIMER + domain) cx->links[i].is_cancelled = true;
    }
}
