// Maps. A call keeps the entries that it has read ahead or written. Only the host knows their order, so it is
// given the call's writes before a cursor reads a map that has any.
#include "column.h"
#include "core/packed.h"
#include "pages.h"

// Many loops want only the first few entries.
enum { FIRST_PAGE_ITEMS = 32 };

struct wm_map {
    wmi_state state;
};

// A node of a trie, in which each two bits of a key's hash pick a child. It is in the call's memory.
typedef struct entry {
    struct entry *children[4];
    // Its `data` is NULL if the value is not known, and it is empty if there is none.
    wmi_span packed;
    size_t key_size;
    char key[];
} entry;

typedef struct {
    wmi_stored stored;
    struct {
        entry *root;
        // The map then has no entries but these.
        bool is_cleared;
    } known;
} cached;

wm_map *wm_declare_map(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_map), name, STATE_MAP, options);
}

wm_map *wm_declare_broadcast(wm_setup *setup, const char *name, const wm_state_options *options) {
    return wmi_declare(setup, sizeof(wm_map), name, STATE_BROADCAST, options);
}

static uint64_t hash_of(const char *key, size_t size) {
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t hash = size;
    size_t i = 0;
    for (; i + 8 <= size; i += 8) hash = (hash ^ hash >> 32 ^ wmi_load(key + i, 8)) * odd;
    for (; i < size; i++) hash = (hash ^ hash >> 32 ^ (unsigned char)key[i]) * odd;
    return hash;
}

// Where the key's entry is, or would be.
static entry **place_of(cached *slot, const char *key, size_t size) {
    entry **place = &slot->known.root;
    for (uint64_t path = 0; *place; path <<= 2) {
        if ((*place)->key_size == size && wmi_same((*place)->key, key, size)) break;
        if (place == &slot->known.root) path = hash_of(key, size);
        place = &(*place)->children[path >> 62];
    }
    return place;
}

// The key's entry, which is added if there is none.
static entry *entry_of(cached *slot, const char *key, size_t size) {
    entry **place = place_of(slot, key, size);
    if (!*place) {
        *place = wmi_take(&wmi_call.memory, sizeof(entry) + size);
        **place = (entry){.key_size = size};
        wmi_put((*place)->key, key, size);
    }
    return *place;
}

// Row `row` is for the event that many after the current one.
static void keep_entries(const wm_context *cx, const wmi_state *state, const wmi_entries *entries) {
    const wmi_column values = wmi_kept_for_call(&entries->values);
    for (size_t row = 0; row < wmi_rows(&values); row++) {
        if (wmi_gap(&entries->keys, row) != GAP_NONE) continue;
        cached *slot = (cached *)(void *)state->slots + wmi_slot_number(state, cx->event + row);
        if (slot->known.is_cleared) continue;
        wmi_span key = wmi_bytes_at(&entries->keys, row, 1);
        entry *kept = entry_of(slot, key.data, key.size);
        if (!kept->packed.data) kept->packed = wmi_bytes_at(&values, row, 1);
    }
}

__attribute__((noinline)) static wm_json fetch(const wm_context *cx, const wmi_state *state, wm_json key) {
    wmi_entries entries;
    wmi_host_read_entries(state->id, cx->index, key.text, key.size, &entries);
    if (!wmi_is_call_full()) keep_entries(cx, state, &entries);
    wmi_span packed = wmi_bytes_at(&entries.values, 0, 1);
    wm_json value = wmi_unpack(packed.data, packed.size, state->name);
    wmi_free_column(&entries.keys);
    wmi_free_column(&entries.values);
    return value;
}

wm_json wm_map_get(wm_context *cx, wm_map *state, wm_json key) {
    key = wmi_encode_key(key);
    cached *slot = wmi_slot_of(cx, (wmi_state *)state, sizeof *slot);
    if (!slot || wmi_has_failed) return ABSENT;
    const entry *found = *place_of(slot, key.text, key.size);
    if (found && found->packed.data)
        return wmi_unpack(found->packed.data, found->packed.size, state->state.name);
    return slot->known.is_cleared ? (wm_json){.name = state->state.name} : fetch(cx, &state->state, key);
}

// NULL after a failure.
static cached *slot_to_change(const wm_context *cx, wm_map *map) {
    cached *slot = wmi_slot_of(cx, (wmi_state *)map, sizeof *slot);
    if (map->state.kind == STATE_BROADCAST && cx->event->kind != EVENT_BROADCAST) {
        wm_fail("the state `%s` is broadcast state, which only `on_broadcast` may write", map->state.name);
    }
    if (!slot || wmi_has_failed) return NULL;
    slot->stored = (wmi_stored){.written = wmi_call.round};
    return slot;
}

// An absent value removes the entry.
INLINE void write_entry(const wm_context *cx, wm_map *map, wm_json key, wm_json value) {
    key = wmi_encode_key(key);
    cached *slot = slot_to_change(cx, map);
    if (!slot) return;
    entry *changed = entry_of(slot, key.text, key.size);
    REMEMBER(changed->packed);
    size_t size = value.text ? wmi_packed_size(value) : 0;
    changed->packed = (wmi_span){wmi_take(&wmi_call.memory, size), size};
    if (value.text) wmi_pack(changed->packed.data, value);
    wmi_code code = value.text ? COMMAND_MAP_SET : COMMAND_MAP_REMOVE;
    char *operands = wmi_command(&wmi_map_writes, code, map->state.id, cx->index, key.size, size);
    wmi_put(wmi_put(operands, key.text, key.size), changed->packed.data, size);
}

void wm_map_set(wm_context *cx, wm_map *state, wm_json key, wm_json value) {
    write_entry(cx, state, key, wmi_or_null(value));
}

void wm_map_remove(wm_context *cx, wm_map *state, wm_json key) { write_entry(cx, state, key, ABSENT); }

void wm_map_clear(wm_context *cx, wm_map *state) {
    cached *slot = slot_to_change(cx, state);
    if (!slot) return;
    REMEMBER(slot->known);
    slot->known.root = NULL;
    slot->known.is_cleared = true;
    wmi_command(&wmi_map_writes, COMMAND_CLEAR, state->state.id, cx->index, 0, 0);
}

static void apply_writes(void) {
    wmi_host_apply(&(wmi_commands){.buffer = {wmi_map_writes.data, wmi_map_writes.size}}, 1);
    wmi_call.has_applied |= wmi_map_writes.size > wmi_call.earlier_map_bytes;
    wmi_map_writes.size = wmi_call.earlier_map_bytes = 0;
    wmi_call.round++;
}

static bool next_entry(wm_cursor *cursor) {
    while (cursor->at == cursor->end) {
        const cached *slot = wmi_slot_of(cursor->cx, cursor->state, sizeof *slot);
        if (!slot || cursor->stage == STAGE_AFTER_PAGES) return false;
        if (slot->stored.written == wmi_call.round) apply_writes();
        wmi_turn_page(cursor, &slot->stored, sizeof *slot);
    }
    wm_json key = {cursor->at + sizeof(uint32_t), (size_t)wmi_load(cursor->at, sizeof(uint32_t)), NULL};
    cursor->at = key.text + key.size;
    cursor->key = wmi_decode_key(key, cursor->state->name);
    cursor->value = wmi_unpack_next(&cursor->at, cursor->end, cursor->state->name);
    return true;
}

wm_cursor wm_map_all(wm_context *cx, wm_map *state) {
    return (wm_cursor){
        .advance = next_entry, .cx = cx, .state = (wmi_state *)state, .limit = FIRST_PAGE_ITEMS};
}

wm_cursor wm_map_from(wm_context *cx, wm_map *state, wm_json start) {
    wm_cursor cursor = wm_map_all(cx, state);
    start = wmi_encode_key(start);
    wmi_append(wmi_hold(&cursor.page), start.text, start.size);
    cursor.start_size = start.size;
    cursor.stage = STAGE_LATER_PAGE;
    return cursor;
}
