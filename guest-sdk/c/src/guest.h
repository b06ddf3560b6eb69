// What the operator has declared, and the call that is under way.
#ifndef WASMILL_GUEST_H
#define WASMILL_GUEST_H

#include <wasmill.h>

#include "abi.h"
#include "support.h"

// The batch interface's buffers are specified in operator.wit.
#define NO_SLOT UINT32_MAX
#define NO_EVENT UINT32_MAX
#define NO_VALUE UINT32_MAX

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
} wmi_code;

typedef struct {
    wm_timestamp time, watermark;
    uint32_t slot, start, size;
    uint16_t kind, input;
} wmi_event;

typedef struct {
    wm_json key;
    // The slot's timers in this batch form a chain of event indices.
    uint32_t first_timer;
} wmi_slot;

typedef struct {
    uint32_t next_timer;
    bool is_cancelled;
} wmi_link;

struct wm_context {
    // The current event is the one at `index`.
    const wmi_event *events, *event;
    uint32_t index;
    wm_timestamp now;
    wmi_slot *slots;
    uint32_t slot_count;
    // One for each event.
    wmi_link *links;
    wmi_buffer commands;
    // A round ends with each call, and whenever commands are applied.
    uint64_t round;
    // A timer that this call has set is due once the watermark reaches `due_at`.
    bool has_timer;
    wm_timestamp due_at;
};

// Each kind of state's handle starts with this.
typedef struct wmi_state {
    uint32_t id;
    wmi_kind kind;
    const char *name;
    wm_json (*migrate)(uint16_t version, wm_json old);
    // An item for each slot: a cached value, or the round of the last write to a list or map.
    wmi_buffer slots;
    // A value state's packed lists from the host in this call, and whether the call has used it.
    wmi_buffer fetched;
    bool is_used;
    struct wmi_state *older;
} wmi_state;

struct wm_setup {
    wm_json config;
    bool has_code;
    wm_operator code;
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

// Makes a zeroed handle of `size` bytes.
void *wmi_declare(wm_setup *setup, size_t size, const char *name, wmi_kind kind,
                  const wm_state_options *options);
// The state's item for the current key, which is zero at first. NULL after a failure.
void *wmi_slot_of(const wm_context *cx, wmi_state *state, size_t item_size);
// Ends a call for the value states: adds commands for those that changed, and forgets all.
void wmi_write_values(wm_context *cx);

void wmi_command(wm_context *cx, wmi_code code, uint32_t target, uint32_t event, wm_json a, wm_json b);
// Reads the item of a packed list at `*offset`, and moves past it.
wm_json wmi_next_item(const char *list, size_t *offset);

// A map key in the encoding that all SDKs share, which lasts until the next is encoded, and back.
wm_json wmi_encode_key(wm_json key);
wm_json wmi_decode_key(wm_json key, const char *name);

#endif
