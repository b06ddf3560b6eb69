// Lists. The host sees a call's writes only at its end, so a read gives what the host has and then the
// call's own elements.
#include "core/packed.h"
#include "pages.h"

struct wm_list {
    wmi_state state;
};

typedef struct {
    wmi_stored stored;
    uint64_t stamp;
    struct {
        // Packed values, in the call's memory.
        wmi_buffer appended;
        bool is_cleared;
    } own;
} cached;

wm_list *wm_declare_list(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_list), name, STATE_LIST, options);
}

wm_list *wm_declare_split_list(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_list), name, STATE_SPLIT_LIST, options);
}

wm_list *wm_declare_union_list(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_list), name, STATE_UNION_LIST, options);
}

// NULL after a failure.
static cached *slot_to_change(const wm_context *cx, wm_list *state) {
    cached *slot = wmi_slot_of(cx, (wmi_state *)state, sizeof *slot);
    if (!slot || wmi_has_failed) return NULL;
    if (wmi_is_first_change(&slot->stamp)) REMEMBER(slot->own);
    return slot;
}

void wm_list_append(wm_context *cx, wm_list *state, wm_json element) {
    cached *slot = slot_to_change(cx, state);
    if (!slot) return;
    element = wmi_or_null(element);
    size_t size = wmi_packed_size(element);
    wmi_buffer *appended = &slot->own.appended;
    wmi_grow_for_call(appended, size);
    wmi_pack(appended->data + appended->size, element);
    appended->size += size;
    wmi_pack(wmi_command(&wmi_other_writes, COMMAND_LIST_APPEND, state->state.id, cx->index, size, 0),
             element);
}

void wm_list_clear(wm_context *cx, wm_list *state) {
    cached *slot = slot_to_change(cx, state);
    if (!slot) return;
    slot->own.appended = (wmi_buffer){0};
    slot->own.is_cleared = true;
    wmi_command(&wmi_other_writes, COMMAND_CLEAR, state->state.id, cx->index, 0, 0);
}

static bool next_element(wm_cursor *cursor) {
    while (cursor->at == cursor->end) {
        const cached *slot = wmi_slot_of(cursor->cx, cursor->state, sizeof *slot);
        if (!slot || cursor->stage == STAGE_DONE) return false;
        if (cursor->stage != STAGE_AFTER_PAGES && !slot->own.is_cleared) {
            wmi_turn_page(cursor, &slot->stored, sizeof *slot);
            continue;
        }
        if (slot->own.appended.size == 0) return false;
        cursor->at = slot->own.appended.data;
        cursor->end = cursor->at + slot->own.appended.size;
        cursor->stage = STAGE_DONE;
    }
    cursor->value = wmi_unpack_next(&cursor->at, cursor->end, cursor->state->name);
    return true;
}

wm_cursor wm_list_all(wm_context *cx, wm_list *state) {
    return (wm_cursor){
        .advance = next_element, .cx = cx, .state = (wmi_state *)state, .limit = MOST_PAGE_ITEMS};
}
