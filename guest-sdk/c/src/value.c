// One value for each key. Within a call it is fetched at most once and written at most once.
#include "column.h"
#include "core/packed.h"
#include "guest.h"

struct wm_value {
    wmi_state state;
};

struct wm_fold {
    wm_value value;
    wm_fold_function *fold;
};

typedef struct {
    uint64_t stamp;
    struct {
        // In the call's memory, and empty if there is no value.
        wmi_buffer packed;
        enum { UNKNOWN, FETCHED, WRITTEN } status;
        // The event that last wrote it, from whose time an expiry is counted.
        uint32_t writer;
    } now;
} cached;

wm_value *wm_declare_value(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_value), name, STATE_VALUE, options);
}

__attribute__((noinline)) static void fetch(const wm_context *cx, const wmi_state *state, cached *slot) {
    wmi_column given;
    wmi_host_read_values(state->id, cx->event->slot, &given);
    const wmi_column values = wmi_kept_for_call(&given);
    for (size_t row = 0; row < wmi_rows(&values); row++, slot++) {
        if (slot->now.status != UNKNOWN) continue;
        wmi_span packed = wmi_bytes_at(&values, row, 1);
        slot->now.packed.data = packed.data;
        slot->now.packed.size = packed.size;
        slot->now.status = FETCHED;
    }
    wmi_free_column(&given);
}

wm_json wm_value_get(wm_context *cx, wm_value *state) {
    cached *slot = wmi_slot_of(cx, (wmi_state *)state, sizeof *slot);
    if (!slot) return ABSENT;
    if (slot->now.status == UNKNOWN) fetch(cx, &state->state, slot);
    return wmi_unpack(slot->now.packed.data, slot->now.packed.size, state->state.name);
}

// Makes the value `size` bytes long, and returns them. NULL after a failure.
INLINE char *replace(const wm_context *cx, wm_value *state, size_t size) {
    cached *slot = wmi_slot_of(cx, (wmi_state *)state, sizeof *slot);
    if (!slot) return NULL;
    wmi_buffer *packed = &slot->now.packed;
    // An event leaves the bytes of earlier ones alone, since it may yet fail.
    if (wmi_is_first_change(&slot->stamp)) {
        REMEMBER(slot->now);
        packed->capacity = 0;
    }
    if (size > packed->capacity) {
        packed->capacity += size;
        packed->data = wmi_take(&wmi_call.memory, packed->capacity);
    }
    packed->size = size;
    slot->now.status = WRITTEN;
    slot->now.writer = cx->index;
    return packed->data;
}

void wm_value_set(wm_context *cx, wm_value *state, wm_json value) {
    value = wmi_or_null(value);
    char *packed = replace(cx, state, wmi_packed_size(value));
    if (packed) wmi_pack(packed, value);
}

void wm_value_clear(wm_context *cx, wm_value *state) { replace(cx, state, 0); }

void wmi_write_values(const wmi_state *state) {
    const cached *slots = (void *)state->slots;
    for (const cached *slot = slots; slot < slots + wmi_call.slot_count; slot++) {
        if (slot->now.status != WRITTEN) continue;
        size_t size = slot->now.packed.size;
        wmi_code code = size > 0 ? COMMAND_SET_VALUE : COMMAND_CLEAR;
        wmi_put(wmi_command(&wmi_other_writes, code, state->id, slot->now.writer, size, 0),
                slot->now.packed.data, size);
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
