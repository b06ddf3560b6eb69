// The memory of a handler's values, which is freed all at once, and buffers on the heap.
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "abi.h"
#include "support.h"

enum { CHUNK_BYTES = 60000, LEAST_CAPACITY = 16 };

typedef struct chunk {
    struct chunk *older;
    size_t capacity;
    max_align_t data[];
} chunk;

static wm_position top, kept;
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

// malloc's alignment suits every type of the ABI.
EXPORT_AS("cabi_realloc") void *wmi_realloc(void *old, size_t old_size, size_t align, size_t size) {
    (void)align;
    return wmi_resize(old_size ? old : NULL, size);
}

void *wm_alloc(size_t size) {
    size = (checked(size) + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    chunk *newest = top.chunk;
    if (!newest || size > newest->capacity - top.used) {
        size_t capacity = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        newest = wmi_resize(NULL, sizeof(chunk) + capacity);
        newest->older = top.chunk;
        newest->capacity = capacity;
        top = (wm_position){newest, 0};
    }
    top.used += size;
    return (char *)newest->data + top.used - size;
}

wm_position wm_mark(void) { return top; }

void wm_release(wm_position mark) {
    while (top.chunk != mark.chunk) {
        chunk *newest = top.chunk;
        if (newest == kept.chunk) WM_PANIC("wm_release was given a mark that is released already");
        top.chunk = newest->older;
        free(newest);
    }
    top.used = mark.used;
}

wm_json wmi_copy(const char *text, size_t size, const char *name) {
    char *copy = wm_alloc(size + 1);
    if (size > 0) memcpy(copy, text, size);
    copy[size] = '\0';
    return (wm_json){copy, size, name};
}

void wmi_keep_values(void) { kept = top; }

void wmi_free_values(void) {
    wm_release(kept);
    while (newest_held) {
        struct wmi_held *held = newest_held;
        wmi_drop(&held);
    }
}

void *wmi_extend(wmi_buffer *buffer, size_t size) {
    size_t needed = buffer->size + checked(size);
    if (needed > buffer->capacity || !buffer->data) {
        size_t doubled = buffer->capacity ? 2 * buffer->capacity : LEAST_CAPACITY;
        buffer->capacity = needed > doubled ? needed : doubled;
        buffer->data = wmi_resize(buffer->data, buffer->capacity);
    }
    buffer->size = needed;
    return buffer->data + needed - size;
}

void wmi_append(wmi_buffer *buffer, const void *bytes, size_t size) {
    if (size > 0) memcpy(wmi_extend(buffer, size), bytes, size);
}

void wmi_assign(wmi_buffer *buffer, wm_json value) {
    value = wmi_or_null(value);
    buffer->size = 0;
    memmove(wmi_extend(buffer, value.size), value.text, value.size);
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
