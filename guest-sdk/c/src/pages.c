// Reads pages of lists and maps, and keeps the small ones that come with them.
#include <stdlib.h>

#include "column.h"
#include "pages.h"

typedef struct {
    uint32_t slot, rows;
} group;

bool wm_next(wm_cursor *cursor) {
    if (cursor->advance && !wmi_has_failed && cursor->advance(cursor)) return true;
    wmi_drop(&cursor->page);
    cursor->advance = NULL;
    return false;
}

static bool has_keys(const wmi_entries *entries) { return wmi_rows(&entries->keys) > 0; }

static size_t size_of_items(const wmi_entries *entries, size_t first, size_t rows) {
    size_t size = wmi_bytes_at(&entries->values, first, rows).size;
    return has_keys(entries) ? size + rows * sizeof(uint32_t) + wmi_bytes_at(&entries->keys, first, rows).size
                             : size;
}

static void put_items(char *to, const wmi_entries *entries, size_t first, size_t rows) {
    if (!has_keys(entries)) {
        wmi_span values = wmi_bytes_at(&entries->values, first, rows);
        wmi_put(to, values.data, values.size);
        return;
    }
    for (size_t row = first; row < first + rows; row++) {
        wmi_span key = wmi_bytes_at(&entries->keys, row, 1), value = wmi_bytes_at(&entries->values, row, 1);
        uint32_t size = (uint32_t)key.size;
        memcpy(to, &size, sizeof size);
        to = wmi_put(wmi_put(to + sizeof size, key.data, key.size), value.data, value.size);
    }
}

// Keeps each group that is a whole list or map, unless that has writes which the host has not seen.
static void keep_groups(const wm_cursor *cursor, const wmi_page *page, bool is_first_whole,
                        size_t slot_size) {
    const group *groups = (void *)page->groups.data;
    size_t first = 0;
    for (size_t i = 0; i < page->groups.size / sizeof *groups && !wmi_is_call_full();
         first += groups[i++].rows) {
        uint32_t slot = i > 0 ? groups[i].slot : wmi_slot_number(cursor->state, cursor->cx->event);
        wmi_stored *stored = (void *)(cursor->state->slots + slot * slot_size);
        if ((i == 0 && !is_first_whole) || stored->items.data || stored->written == wmi_call.round) continue;
        stored->items.size = size_of_items(&page->entries, first, groups[i].rows);
        stored->items.data = wmi_take(&wmi_call.memory, stored->items.size);
        put_items(stored->items.data, &page->entries, first, groups[i].rows);
    }
}

__attribute__((noinline)) static void read_page(wm_cursor *cursor, size_t slot_size) {
    wmi_buffer *own = wmi_hold(&cursor->page);
    wmi_page page;
    wmi_host_read_page(cursor->state->id, cursor->cx->index, own->data, cursor->start_size, cursor->limit,
                       &page);
    keep_groups(cursor, &page, cursor->stage == STAGE_FIRST_PAGE && !page.next.is_some, slot_size);
    own->size = 0;
    if (page.next.is_some) {
        wmi_append(own, page.next.bytes.data, page.next.bytes.size);
        free(page.next.bytes.data);
    }
    cursor->start_size = own->size;
    cursor->stage = page.next.is_some ? STAGE_LATER_PAGE : STAGE_AFTER_PAGES;
    cursor->limit = MOST_PAGE_ITEMS;
    size_t rows = ((const group *)(void *)page.groups.data)->rows,
           size = size_of_items(&page.entries, 0, rows);
    char *items = wmi_extend(own, size);
    put_items(items, &page.entries, 0, rows);
    cursor->at = items;
    cursor->end = items + size;
    free(page.groups.data);
    wmi_free_column(&page.entries.keys);
    wmi_free_column(&page.entries.values);
}

void wmi_turn_page(wm_cursor *cursor, const wmi_stored *stored, size_t slot_size) {
    if (cursor->stage != STAGE_FIRST_PAGE || !stored->items.data) {
        read_page(cursor, slot_size);
        return;
    }
    cursor->at = stored->items.data;
    cursor->end = cursor->at + stored->items.size;
    cursor->stage = STAGE_AFTER_PAGES;
}
