// Arenas, such as that of a handler's values, and buffers on the heap.
#include <stdlib.h>

#include "support.h"

enum { CHUNK_BYTES = 60000, LEAST_CAPACITY = 16 };

typedef struct wmi_chunk {
    struct wmi_chunk *older;
    size_t capacity;
    max_align_t data[];
} chunk;

wmi_arena wmi_values;
// What wmi_values is when it holds only the values that last for ever.
static wmi_arena kept;
static struct wmi_held *newest_held;

// No request is this large, and smaller sizes can be added and doubled with no overflow.
static size_t checked(size_t size) {
    if (size > SIZE_MAX / 4) WM_PANIC("out of memory");
    return size;
}

void *wmi_resize(void *memory, size_t size) {
    void *resized = realloc(memory, size ? checked(size) : 1);
    if (!resized) WM_PANIC("out of memory");
    return resized;
}

void wmi_add_chunk(wmi_arena *arena, size_t size) {
    size_t capacity = size > CHUNK_BYTES ? wmi_aligned(checked(size)) : CHUNK_BYTES;
    chunk *added = wmi_resize(NULL, sizeof(chunk) + capacity);
    added->older = arena->newest;
    added->capacity = capacity;
    *arena = (wmi_arena){(char *)added->data, capacity, arena->size + capacity, added};
}

static void free_newest_chunk(wmi_arena *arena) {
    chunk *newest = arena->newest;
    *arena = (wmi_arena){.size = arena->size - newest->capacity, .newest = newest->older};
    free(newest);
}

void wmi_free_arena(wmi_arena *arena) {
    while (arena->newest) free_newest_chunk(arena);
}

void *wm_alloc(size_t size) { return wmi_take(&wmi_values, size); }

wm_position wm_mark(void) {
    chunk *newest = wmi_values.newest;
    return (wm_position){newest, newest ? newest->capacity - wmi_values.room : 0};
}

void wm_release(wm_position mark) {
    while (wmi_values.newest != mark.chunk) {
        if (wmi_values.newest == kept.newest)
            WM_PANIC("wm_release was given a mark that is released already");
        free_newest_chunk(&wmi_values);
    }
    if (!wmi_values.newest) return;
    wmi_values.next = (char *)wmi_values.newest->data + mark.used;
    wmi_values.room = wmi_values.newest->capacity - mark.used;
}

void wmi_keep_values(void) {
    // With a chunk that stays, most handlers need none of their own.
    if (wmi_values.room < CHUNK_BYTES / 2) wmi_add_chunk(&wmi_values, 0);
    kept = wmi_values;
}

RARE static void free_heap(void) {
    while (wmi_values.newest != kept.newest) free_newest_chunk(&wmi_values);
    while (newest_held) {
        struct wmi_held *held = newest_held;
        wmi_drop(&held);
    }
}

void wmi_free_values(void) {
    if (wmi_values.newest != kept.newest || newest_held) free_heap();
    wmi_values.next = kept.next;
    wmi_values.room = kept.room;
}

void wmi_grow(wmi_buffer *buffer, size_t more) {
    size_t needed = buffer->size + checked(more);
    size_t doubled = buffer->capacity ? 2 * buffer->capacity : LEAST_CAPACITY;
    buffer->capacity = needed > doubled ? needed : doubled;
    buffer->data = wmi_resize(buffer->data, buffer->capacity);
}

void wmi_append(wmi_buffer *buffer, const void *bytes, size_t size) {
    wmi_put(wmi_extend(buffer, size), bytes, size);
}

void wmi_assign(wmi_buffer *buffer, wm_json value) {
    value = wmi_or_null(value);
    if (value.size > buffer->capacity || !buffer->data) {
        buffer->size = 0;
        wmi_grow(buffer, value.size);
    }
    memmove(buffer->data, value.text, value.size);
    buffer->size = value.size;
}

wmi_buffer *wmi_hold(struct wmi_held **held) {
    if (!*held) {
        *held = wmi_resize(NULL, sizeof **held);
        **held = (struct wmi_held){.previous = newest_held};
        if (newest_held) newest_held->next = *held;
        newest_held = *held;
    }
    return &(*held)->buffer;
}

void wmi_drop(struct wmi_held **held) {
    struct wmi_held *dropped = *held;
    if (!dropped) return;
    if (dropped->previous) dropped->previous->next = dropped->next;
    if (dropped->next) dropped->next->previous = dropped->previous;
    if (dropped == newest_held) newest_held = dropped->previous;
    free(dropped->buffer.data);
    free(dropped);
    *held = NULL;
}
