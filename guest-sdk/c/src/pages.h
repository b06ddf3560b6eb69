// What cursors over lists and maps have in common.
#ifndef WASMILL_PAGES_H
#define WASMILL_PAGES_H

#include "guest.h"

enum { MOST_PAGE_ITEMS = 256 };

// A cursor's `stage`: what it reads once it has used up the items from `at` to `end`.
enum { STAGE_FIRST_PAGE, STAGE_LATER_PAGE, STAGE_AFTER_PAGES, STAGE_DONE };

// The item that a list or a map has for a slot starts with this.
//
// Items follow each other with nothing between. A list's is a packed value. A map's is the size of its key in
// 4 bytes, the key, and a packed value.
typedef struct {
    // All the items that the host has. Its `data` is NULL if they are not known.
    wmi_span items;
    // The last round in which a map was written.
    uint32_t written;
} wmi_stored;

// Points the cursor at its next page, which the host may have given already. The first `start_size` bytes of
// the cursor's buffer say where that starts. Slots have `slot_size` bytes each.
void wmi_turn_page(wm_cursor *cursor, const wmi_stored *stored, size_t slot_size);

#endif
