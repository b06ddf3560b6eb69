// One value for each key. Within a call it is fetched at most once and written at most once.
#include <stdlib.h>

#include "guest.h"

// A slot's buffer is reused by later calls unless it has grown past this.
enum { MOST_KEPT_BYTES = 1024 };

struct wm_value {
    wmi_state state;
};

struct wm_fold {
    wm_value value;
    wm_fold_function *fold;
};

typedef struct {
    enum { UNKNOWN, FETCHED, SET, CLEARED } status;
    // Where its item is in the state's `fetched`.
    size_t offset;
    wmi_buffer own;
    // The event that last wrote it, from whose time an expiry is counted.
    uint32_t writer;
} cached;

wm_value *wm_declare_value(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_value), name, STATE_VALUE, options);
}

static cached *slot_of(const wm_context *cx, wm_value *value) {
    cached *slot = wmi_slot_of(cx, (wmi_state *)value, sizeof *slot);
    value->state.is_used |= slot != NULL;
    return slot;
}

static void fetch(const wm_context *cx, wmi_state *state, cached *slot) {
    wmi_span values;
    wmi_host_read_values(state->id, cx->event->slot, &values);
    size_t offset = state->fetched.size;
    wmi_append(&state->fetched, values.data, values.size);
    free(values.data);
    for (; offset < state->fetched.size; slot++) {
        if (slot->status == UNKNOWN) {
            slot->status = FETCHED;
            slot->offset = offset;
        }
        wmi_next_item(state->fetched.data, &offset);
    }
}

wm_json wm_value_get(wm_context *cx, wm_value *state) {
    cached *slot = slot_of(cx, state);
    if (!slot) return ABSENT;
    if (slot->status == UNKNOWN) fetch(cx, &state->state, slot);
    size_t offset = slot->offset;
    wm_json value = slot->status == FETCHED ? wmi_next_item(state->state.fetched.data, &offset)
                    : slot->status == SET   ? (wm_json){slot->own.data, slot->own.size, NULL}
                                            : ABSENT;
    const char *name = state->state.name;
    return value.text ? wmi_copy(value.text, value.size, name) : (wm_json){.name = name};
}

void wm_value_set(wm_context *cx, wm_value *state, wm_json value) {
    cached *slot = slot_of(cx, state);
    if (!slot) return;
    wmi_assign(&slot->own, value);
    slot->status = SET;
    slot->writer = cx->index;
}

void wm_value_clear(wm_context *cx, wm_value *state) {
    cached *slot = slot_of(cx, state);
    if (!slot) return;
    slot->status = CLEARED;
    slot->writer = cx->index;
}

static void write_slot(wm_context *cx, uint32_t state, cached *slot) {
    wm_json value = {slot->own.data, slot->own.size, NULL};
    if (slot->status == SET) wmi_command(cx, COMMAND_SET_VALUE, state, slot->writer, value, ABSENT);
    if (slot->status == CLEARED) wmi_command(cx, COMMAND_CLEAR, state, slot->writer, ABSENT, ABSENT);
    slot->status = UNKNOWN;
    if (slot->own.capacity > MOST_KEPT_BYTES) {
        free(slot->own.data);
        slot->own = (wmi_buffer){0};
    }
}

void wmi_write_values(wm_context *cx) {
    for (wmi_state *state = wmi_setup.newest_state; state; state = state->older) {
        if (!state->is_used) continue;
        cached *slots = (void *)state->slots.data;
        for (uint32_t i = 0; i < cx->slot_count; i++) write_slot(cx, state->id, &slots[i]);
        state->fetched.size = 0;
        state->is_used = false;
    }
}

static wm_fold *folding(wm_fold *state, wm_fold_function *fold) {
    state->fold = fold;
    return state;
}

wm_fold *wm_declare_reducing(wm_setup *setup, const char *name, wm_fold_function *fold,
                             const wm_state_options *options) {
    return folding(wmi_declare(setup, sizeof(wm_fold), name, STATE_REDUCING, options), fold);
}

wm_fold *wm_declare_aggregating(wm_setup *setup, const char *name, wm_fold_function *fold,
                                const wm_state_options *options) {
    return folding(wmi_declare(setup, sizeof(wm_fold), name, STATE_AGGREGATING, options), fold);
}

void wm_fold_add(wm_context *cx, wm_fold *state, wm_json input) {
    wm_json accumulator = wm_fold_get(cx, state);
    bool is_first = !accumulator.text && state->value.state.kind == STATE_REDUCING;
    wm_value_set(cx, &state->value, is_first ? input : state->fold(accumulator, input));
}

wm_json wm_fold_get(wm_context *cx, wm_fold *state) { return wm_value_get(cx, (wm_value *)state); }

void wm_fold_clear(wm_context *cx, wm_fold *state) { wm_value_clear(cx, (wm_value *)state); }
