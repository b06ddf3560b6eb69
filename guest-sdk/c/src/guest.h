// What the operator has declared, and the call that is under way.
#ifndef WASMILL_GUEST_H
#define WASMILL_GUEST_H

#include <wasmill.h>

#include "abi.h"
#include "undo.h"

// The buffers of events and commands are specified in operator.wit.
#define NO_SLOT UINT32_MAX

enum { EVENT_RECORD, EVENT_TIMER, EVENT_PROCESSING_TIMER, EVENT_BROADCAST };

typedef enum {
    COMMAND_EMIT,
    COMMAND_SET_VALUE,
    COMMAND_CLEAR,
    COMMAND_MAP_SET,
    COMMAND_MAP_REMOVE,
    COMMAND_LIST_APPEND,
    COMMAND_SET_TIMER,
    COMMAND_CANCEL_TIMER,
    COMMAND_EMIT_WATERMARK,
    COMMAND_FAIL = 10,
} wmi_code;

typedef struct {
    wm_timestamp time, watermark;
    uint32_t slot, start, size;
    uint16_t kind, input;
} wmi_event;

typedef struct {
    uint16_t code, target;
    uint32_t event, a_size, b_size;
} wmi_head;

struct wm_context {
    const wmi_event *event;
    uint32_t index;
};

// The call that is under way.
extern struct wmi_call {
    const wmi_event *events;
    uint32_t event_count, slot_count;
    wmi_column keys;
    const wmi_column *fields;
    const char *records;
    wm_timestamp now;
    // Memory that lasts until the call ends, for state that was read or written.
    wmi_arena memory;
    // A round ends whenever the writes to maps are applied. The first is 1.
    uint32_t round;
    // The bytes of those writes that are of earlier events, and whether any of the current event's were
    // applied.
    size_t earlier_map_bytes;
    bool has_applied;
    bool is_in_batch;
    // A timer that this call has set is due once the watermark reaches `due_at`.
    bool has_timer;
    wm_timestamp due_at;
    // NULL until a timer is cancelled.
    struct wmi_timer_index *timers;
} wmi_call;

// The call's commands. Only the writes to maps are ever applied before it ends.
extern wmi_buffer wmi_output, wmi_map_writes, wmi_other_writes;

// Once its memory has grown this far, a call keeps no more of what is read ahead, and takes no more events.
INLINE bool wmi_is_call_full(void) { return wmi_call.memory.size > 4 << 20; }
void *wmi_zeroed_for_call(size_t size);
// Makes room for `more` bytes in a buffer in the call's memory. Its old bytes stay where they are too.
void wmi_grow_for_call(wmi_buffer *buffer, size_t more);

// Each kind of state's handle starts with this.
typedef struct wmi_state {
    uint32_t id;
    wmi_kind kind;
    const char *name;
    wm_json (*migrate)(uint16_t version, wm_json old);
    // What this call knows of each slot, or NULL until it uses the state.
    char *slots;
    struct wmi_state *older;
} wmi_state;

struct wm_setup {
    wm_json config;
    bool has_code, has_selection;
    wm_operator code;
    void (*on_batch)(const wm_batch *batch);
    wm_aggregate aggregate;
    void (*on_window)(wm_window *window);
    wmi_state *newest_state;
};
extern wm_setup wmi_setup;

// Ends an export with this list, or with the failure if there is one.
wmi_answer *wmi_answer_with(void *items, size_t count);
// The same for a value's bytes.
wmi_answer *wmi_answer_json(wm_json value);
void wmi_report_metrics(void);

// A copy that is never freed.
const char *wmi_keep_name(const char *name);
// Makes a zeroed handle of `size` bytes.
void *wmi_declare(wm_setup *setup, size_t size, const char *name, wmi_kind kind,
                  const wm_state_options *options);

// An event's slot in a state. One that is not keyed has a single slot.
INLINE uint32_t wmi_slot_number(const wmi_state *state, const wmi_event *event) {
    return state->kind < STATE_SPLIT_LIST ? event->slot : 0;
}

RARE void *wmi_first_slot_of(const wm_context *cx, wmi_state *state, size_t item_size);

// The state's item for the current key, which is zero at first. NULL after a failure.
INLINE void *wmi_slot_of(const wm_context *cx, wmi_state *state, size_t item_size) {
    uint32_t slot = state && state->slots ? wmi_slot_number(state, cx->event) : NO_SLOT;
    return slot == NO_SLOT ? wmi_first_slot_of(cx, state, item_size) : state->slots + slot * item_size;
}

// Adds commands for the slots of a value state that have changed.
void wmi_write_values(const wmi_state *state);

// Adds a command, and returns where its operands are to be written.
INLINE char *wmi_command(wmi_buffer *to, wmi_code code, uint32_t target, uint32_t event, size_t a_size,
                         size_t b_size) {
    const uint64_t head[] = {code | target << 16 | (uint64_t)event << 32, a_size | (uint64_t)b_size << 32};
    char *command = wmi_extend(to, sizeof head + a_size + b_size);
    memcpy(command, &head[0], sizeof *head);
    memcpy(command + sizeof *head, &head[1], sizeof *head);
    return command + sizeof head;
}

// Whether this call has cancelled the timer that is this event.
bool wmi_is_cancelled(uint32_t event);
// Whether a timer that this call has set must fire before the event.
INLINE bool wmi_is_timer_due(const wmi_event *event) {
    return wmi_call.has_timer && wmi_call.due_at <= event->watermark;
}

// Makes room for any record of the call.
void wmi_prepare_records(void);
// The record of an event. One that is made of selected fields lasts until the next is asked for.
wm_json wmi_record_of(const wmi_event *event);
// The column of a field, or NULL if that was not selected.
const wmi_column *wmi_selected(const char *name);
// Gives `on_batch` the run of records that starts at an event, and returns their number.
uint32_t wmi_run_batch(uint32_t first);

// A map key in the encoding that all SDKs share, which lasts until the next is encoded, and back.
wm_json wmi_encode_key(wm_json key);
wm_json wmi_decode_key(wm_json key, const char *name);

#define NEEDS_KEY "needs a key: the operator has no `key` in the manifest, or this is a broadcast record"

#endif
