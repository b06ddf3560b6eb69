// Takes back what a failed event did to the SDK's own memory, so that the call can go on.
#ifndef WASMILL_UNDO_H
#define WASMILL_UNDO_H

#include "core/support.h"

typedef struct {
    void *place;
    size_t size;
    char old[6 * sizeof(size_t)];
} wmi_change;

extern struct wmi_undo {
    // The number of the current event among all that this instance has had.
    uint64_t event;
    wmi_buffer changes;
} wmi_undo;

INLINE void wmi_forget_changes(void) {
    wmi_undo.event++;
    wmi_undo.changes.size = 0;
}

void wmi_undo_changes(void);

// Whether the current event has yet to change what has this stamp, which starts as 0. It then has.
INLINE bool wmi_is_first_change(uint64_t *stamp) {
    bool is_first = *stamp != wmi_undo.event;
    *stamp = wmi_undo.event;
    return is_first;
}

// Notes what a variable holds before it is changed.
#define REMEMBER(variable) \
    do { \
        _Static_assert(sizeof(variable) <= sizeof(wmi_change){0}.old, "it fits in a change"); \
        wmi_change *change = wmi_extend(&wmi_undo.changes, sizeof *change); \
        change->place = &(variable); \
        change->size = sizeof(variable); \
        memcpy(change->old, &(variable), sizeof(variable)); \
    } while (0)

#endif
