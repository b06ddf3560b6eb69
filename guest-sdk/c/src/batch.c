// The batch interface's loop over events.
#include <stdlib.h>

#include "guest.h"

_Static_assert(sizeof(wmi_event) == 32, "an event is read where it lies");

static void index_slots(wm_context *cx, const char *keys, size_t key_bytes, uint32_t event_count) {
    static wmi_buffer slots, links;
    slots.size = links.size = 0;
    cx->slots = wmi_extend(&slots, event_count * sizeof *cx->slots);
    cx->links = wmi_extend(&links, event_count * sizeof *cx->links);
    cx->slot_count = 0;
    for (size_t offset = 0; offset < key_bytes;) {
        wm_json key = wmi_next_item(keys, &offset);
        key.name = "key";
        cx->slots[cx->slot_count++] = (wmi_slot){key, NO_EVENT};
    }
    for (uint32_t i = 0; i < event_count; i++) {
        const wmi_event *event = &cx->events[i];
        if (event->kind != EVENT_TIMER && event->kind != EVENT_PROCESSING_TIMER) continue;
        cx->links[i] = (wmi_link){cx->slots[event->slot].first_timer, false};
        cx->slots[event->slot].first_timer = i;
    }
}

static void dispatch(wm_context *cx, const char *values) {
    const wm_operator *code = &wmi_setup.code;
    const wmi_event *event = cx->event;
    wm_json record = {values + event->start, event->size, "record"};
    if (event->kind == EVENT_RECORD) {
        code->on_record(cx, record);
    } else if (event->kind == EVENT_BROADCAST && code->on_broadcast) {
        code->on_broadcast(cx, record);
    } else if (event->kind == EVENT_BROADCAST) {
        wm_fail("the manifest gives the operator a `broadcast` input, but it has no `on_broadcast`");
    } else if (event->kind > EVENT_BROADCAST) {
        wm_fail("this SDK knows no event of kind %d", event->kind);
    } else if (!code->on_timer) {
        wm_fail("a timer fired, but the operator has no `on_timer`");
    } else if (!cx->links[cx->index].is_cancelled) {
        code->on_timer(cx, (wm_domain)(event->kind - EVENT_TIMER), event->time);
    }
}

EXPORT("batch-handler", "on-batch")
wmi_answer *wmi_on_batch(wmi_event *events, size_t event_bytes, char *keys, size_t key_bytes, char *values,
                         size_t value_bytes, wm_timestamp now) {
    static wm_context context;
    wm_context *cx = &context;
    (void)value_bytes;
    uint32_t count = (uint32_t)(event_bytes / sizeof *events);
    *cx = (wm_context){
        .events = events, .now = now, .commands = cx->commands, .round = cx->round + 1, .due_at = INT64_MAX};
    cx->commands.size = 0;
    index_slots(cx, keys, key_bytes, count);
    for (; cx->index < count && !wm_failed(); cx->index++) {
        cx->event = &events[cx->index];
        if (cx->has_timer && cx->due_at <= cx->event->watermark) break;
        dispatch(cx, values);
        wmi_free_values();
    }
    wmi_write_values(cx);
    free(events);
    free(keys);
    free(values);
    wmi_answer *answer = wmi_answer_with(NULL, 0);
    if (!answer->is_error) {
        answer->batch.handled = cx->index;
        answer->batch.commands = (wmi_span){cx->commands.data, cx->commands.size};
    }
    return answer;
}
