// Lists and maps, which are read by entry or a page at a time.
#include <stdlib.h>

#include "guest.h"

// Pages of a map grow from a small one, since many loops want only the first few entries.
enum { FIRST_PAGE_ITEMS = 16, PAGE_ITEMS = 256 };

struct wm_list {
    wmi_state state;
};

struct wm_map {
    wmi_state state;
};

// Makes sure that the host has seen this call's writes. False after a failure.
static bool before_read(wm_context *cx, wmi_state *state) {
    const uint64_t *written = wmi_slot_of(cx, state, sizeof *written);
    if (!written || wm_failed()) return false;
    if (*written == cx->round) {
        wmi_host_apply(cx->commands.data, cx->commands.size);
        cx->commands.size = 0;
        cx->round++;
    }
    return true;
}

static void change(wm_context *cx, wmi_state *state, wmi_code code, wm_json a, wm_json b) {
    uint64_t *written = wmi_slot_of(cx, state, sizeof *written);
    if (state->kind == STATE_BROADCAST && cx->event->kind != EVENT_BROADCAST) {
        wm_fail("the state `%s` is broadcast state, which only `on_broadcast` may write", state->name);
    }
    if (!written || wm_failed()) return;
    *written = cx->round;
    wmi_command(cx, code, state->id, cx->index, a, b);
}

bool wm_next(wm_cursor *cursor) {
    if (cursor->advance && !wm_failed() && cursor->advance(cursor)) return true;
    wmi_drop(&cursor->page);
    cursor->advance = NULL;
    return false;
}

static void replace_page(wm_cursor *cursor, wmi_span items) {
    wmi_buffer *page = wmi_hold(&cursor->page);
    free(page->data);
    *page = (wmi_buffer){items.data, items.size, items.size};
    cursor->offset = 0;
}

// It is copied, so that it outlasts its page.
static wm_json take_value(wm_cursor *cursor) {
    wm_json value = wmi_next_item(cursor->page->buffer.data, &cursor->offset);
    return wmi_copy(value.text, value.size, cursor->state->name);
}

wm_list *wm_declare_list(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_list), name, STATE_LIST, options);
}

wm_list *wm_declare_split_list(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_list), name, STATE_SPLIT_LIST, options);
}

wm_list *wm_declare_union_list(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_list), name, STATE_UNION_LIST, options);
}

void wm_list_append(wm_context *cx, wm_list *state, wm_json element) {
    change(cx, (wmi_state *)state, COMMAND_LIST_APPEND, wmi_or_null(element), ABSENT);
}

void wm_list_clear(wm_context *cx, wm_list *state) {
    change(cx, (wmi_state *)state, COMMAND_CLEAR, ABSENT, ABSENT);
}

// `place` is the host's cursor.
static bool next_element(wm_cursor *cursor) {
    while (cursor->offset == wmi_hold(&cursor->page)->size) {
        if (cursor->is_last_page || !before_read(cursor->cx, cursor->state)) return false;
        wmi_list_page page = {0};
        wmi_host_list_page(cursor->state->id, cursor->cx->index, cursor->place, PAGE_ITEMS, &page);
        replace_page(cursor, page.elements);
        cursor->place = page.next;
        cursor->is_last_page = !page.has_next;
    }
    cursor->value = take_value(cursor);
    return true;
}

wm_cursor wm_list_all(wm_context *cx, wm_list *state) {
    return (wm_cursor){.advance = next_element, .cx = cx, .state = (wmi_state *)state};
}

wm_map *wm_declare_map(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_map), name, STATE_MAP, options);
}

wm_map *wm_declare_broadcast(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_map), name, STATE_BROADCAST, options);
}

wm_json wm_map_get(wm_context *cx, wm_map *state, wm_json key) {
    key = wmi_encode_key(key);
    if (!before_read(cx, (wmi_state *)state)) return ABSENT;
    wmi_option found;
    wmi_host_map_get(state->state.id, cx->index, key.text, key.size, &found);
    if (!found.is_some) return (wm_json){.name = state->state.name};
    wm_json value = wmi_copy(found.bytes.data, found.bytes.size, state->state.name);
    free(found.bytes.data);
    return value;
}

void wm_map_set(wm_context *cx, wm_map *state, wm_json key, wm_json value) {
    change(cx, (wmi_state *)state, COMMAND_MAP_SET, wmi_encode_key(key), wmi_or_null(value));
}

void wm_map_remove(wm_context *cx, wm_map *state, wm_json key) {
    change(cx, (wmi_state *)state, COMMAND_MAP_REMOVE, wmi_encode_key(key), ABSENT);
}

void wm_map_clear(wm_context *cx, wm_map *state) {
    change(cx, (wmi_state *)state, COMMAND_CLEAR, ABSENT, ABSENT);
}

// `place` is the size of the next page. Once a page is used up, its buffer holds where the next starts.
static bool next_entry(wm_cursor *cursor) {
    wmi_buffer *page = wmi_hold(&cursor->page);
    if (cursor->offset == page->size) {
        if (!before_read(cursor->cx, cursor->state)) return false;
        wmi_span entries;
        uint32_t limit = (uint32_t)cursor->place;
        wmi_host_map_page(cursor->state->id, cursor->cx->index, page->data, page->size, limit, &entries);
        replace_page(cursor, entries);
        cursor->place = limit < PAGE_ITEMS ? 4 * limit : PAGE_ITEMS;
        if (entries.size == 0) return false;
    }
    wm_json key = wmi_next_item(page->data, &cursor->offset);
    cursor->key = wmi_decode_key(key, cursor->state->name);
    cursor->value = take_value(cursor);
    if (cursor->offset == page->size) {
        wmi_assign(page, key);
        wmi_append(page, "", 1);
        cursor->offset = page->size;
    }
    return true;
}

wm_cursor wm_map_all(wm_context *cx, wm_map *state) {
    return (wm_cursor){
        .advance = next_entry, .cx = cx, .state = (wmi_state *)state, .place = FIRST_PAGE_ITEMS};
}

wm_cursor wm_map_from(wm_context *cx, wm_map *state, wm_json start) {
    wm_cursor cursor = wm_map_all(cx, state);
    wmi_assign(wmi_hold(&cursor.page), wmi_encode_key(start));
    cursor.offset = cursor.page->buffer.size;
    return cursor;
}
