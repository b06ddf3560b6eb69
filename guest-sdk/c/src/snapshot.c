// What an operator keeps in its own memory.
#include <stdlib.h>

#include "guest.h"

// The entries of the last `save`, whose bytes are on the heap.
struct wm_snapshot {
    wmi_buffer entries;
};

static void free_entry(const wmi_entry *entry) {
    if (entry->key.is_some) free(entry->key.bytes.data);
    free(entry->value.data);
}

static wmi_span on_heap(wm_json value) {
    wmi_buffer copy = {0};
    wmi_assign(&copy, value);
    return (wmi_span){copy.data, copy.size};
}

void wm_save(wm_snapshot *snapshot, wm_json key, wm_json value) {
    wmi_entry entry = {.value = on_heap(value)};
    if (!wm_is_null(key)) {
        if (!wmi_trimmed(key).text) wmi_fail_as(key, "JSON, as wm_key gives it");
        entry.key = (wmi_option){true, on_heap(key)};
    }
    wmi_append(&snapshot->entries, &entry, sizeof entry);
}

EXPORT("snapshot", "keeps-memory") bool wmi_keeps_memory(void) { return wmi_setup.code.save != NULL; }

EXPORT("snapshot", "save") wmi_answer *wmi_save(void) {
    static wm_snapshot snapshot;
    const wmi_entry *old = (void *)snapshot.entries.data;
    for (size_t i = 0; i < snapshot.entries.size / sizeof *old; i++) free_entry(&old[i]);
    snapshot.entries.size = 0;
    wmi_setup.code.save(&snapshot);
    return wmi_answer_with(snapshot.entries.data, snapshot.entries.size / sizeof *old);
}

EXPORT("snapshot", "restore") wmi_answer *wmi_restore(wmi_entry *entries, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const wmi_entry *entry = &entries[i];
        wm_json key = {.name = "key"}, value = {entry->value.data, entry->value.size, "saved entry"};
        if (entry->key.is_some) key = (wm_json){entry->key.bytes.data, entry->key.bytes.size, "key"};
        if (!wm_failed()) wmi_setup.code.restore(key, value);
        wmi_free_values();
        free_entry(entry);
    }
    free(entries);
    return wmi_answer_with(NULL, 0);
}
