// Timers, and what the two rules of `on-batch` in operator.wit need to know of them.
#include "guest.h"

// The timers among a call's events. Those of a slot form a chain from the latest back, which 0 ends: the
// first event is never later than the one that cancels.
struct wmi_timer_index {
    uint32_t *latest_of_slot, *earlier;
    bool *is_cancelled;
};

static struct wmi_timer_index *timer_index(void) {
    static struct wmi_timer_index index;
    if (wmi_call.timers) return wmi_call.timers;
    index.latest_of_slot = wmi_zeroed_for_call(wmi_call.slot_count * sizeof(uint32_t));
    index.earlier = wmi_zeroed_for_call(wmi_call.event_count * sizeof(uint32_t));
    index.is_cancelled = wmi_zeroed_for_call(wmi_call.event_count * sizeof(bool));
    for (uint32_t i = 0; i < wmi_call.event_count; i++) {
        const wmi_event *event = &wmi_call.events[i];
        if (event->kind != EVENT_TIMER && event->kind != EVENT_PROCESSING_TIMER) continue;
        index.earlier[i] = index.latest_of_slot[event->slot];
        index.latest_of_slot[event->slot] = i;
    }
    return wmi_call.timers = &index;
}

bool wmi_is_cancelled(uint32_t event) { return wmi_call.timers && wmi_call.timers->is_cancelled[event]; }

static bool give_timer(const wm_context *cx, wmi_code code, wm_domain domain, wm_timestamp time) {
    if (wmi_call.is_in_batch) {
        wm_fail("`on_batch` cannot set or cancel a timer; use `on_record`");
    } else if (cx->event->slot == NO_SLOT) {
        wm_fail("a timer " NEEDS_KEY);
    } else {
        memcpy(wmi_command(&wmi_other_writes, code, domain, cx->index, sizeof time, 0), &time, sizeof time);
    }
    return !wmi_has_failed;
}

// If the event fails, `due_at` stays, which only ends the call sooner.
void wm_set_timer(wm_context *cx, wm_domain domain, wm_timestamp time) {
    if (!give_timer(cx, COMMAND_SET_TIMER, domain, time)) return;
    if (domain == WM_PROCESSING_TIME && time > wmi_call.now) return;
    wm_timestamp due_at = domain == WM_EVENT_TIME ? time : INT64_MIN;
    wmi_call.has_timer = true;
    if (due_at < wmi_call.due_at) wmi_call.due_at = due_at;
}

void wm_cancel_timer(wm_context *cx, wm_domain domain, wm_timestamp time) {
    if (!give_timer(cx, COMMAND_CANCEL_TIMER, domain, time)) return;
    struct wmi_timer_index *index = timer_index();
    for (uint32_t i = index->latest_of_slot[cx->event->slot]; i > cx->index; i = index->earlier[i]) {
        const wmi_event *timer = &wmi_call.events[i];
        if (timer->time != time || timer->kind != EVENT_TIMER + domain || index->is_cancelled[i]) continue;
        REMEMBER(index->is_cancelled[i]);
        index->is_cancelled[i] = true;
    }
}
