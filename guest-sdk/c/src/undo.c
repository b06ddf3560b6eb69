// The log of the current event's changes.
#include "undo.h"

struct wmi_undo wmi_undo;

void wmi_undo_changes(void) {
    const wmi_change *changes = (void *)wmi_undo.changes.data;
    for (size_t i = wmi_undo.changes.size / sizeof *changes; i-- > 0;) {
        wmi_put(changes[i].place, changes[i].old, changes[i].size);
    }
}
