// Memory and text, for the SDK's own files. Its private names that link start with wmi_.
//
// The files of this folder use nothing of the host, so that they also link into native tests.
#ifndef WASMILL_SUPPORT_H
#define WASMILL_SUPPORT_H

#include <stdalign.h>
#include <wasmill/functions.h>

#include "bytes.h"

#define ABSENT ((wm_json){0})

// A list or a string, as the host's ABI has it.
typedef struct {
    char *data;
    size_t size;
} wmi_span;

// Bytes on the heap that can grow. It starts as {0}.
typedef struct {
    char *data;
    size_t size, capacity;
} wmi_buffer;

// As realloc, but it never returns NULL.
void *wmi_resize(void *memory, size_t size);
RARE void wmi_grow(wmi_buffer *buffer, size_t more);

// Makes room for `size` more bytes, and returns where they would start.
INLINE char *wmi_reserve(wmi_buffer *buffer, size_t size) {
    if (size >= buffer->capacity - buffer->size) wmi_grow(buffer, size);
    return buffer->data + buffer->size;
}

// Adds `size` bytes for the caller to fill in.
INLINE void *wmi_extend(wmi_buffer *buffer, size_t size) {
    char *added = wmi_reserve(buffer, size);
    buffer->size += size;
    return added;
}

void wmi_append(wmi_buffer *buffer, const void *bytes, size_t size);
// Makes it hold just `value`, which may be a part of what it holds now.
void wmi_assign(wmi_buffer *buffer, wm_json value);

// A buffer that is freed with the handler's values at the latest.
struct wmi_held {
    wmi_buffer buffer;
    struct wmi_held *previous, *next;
};
// The buffer of `*held`, which is made if that is NULL.
wmi_buffer *wmi_hold(struct wmi_held **held);
void wmi_drop(struct wmi_held **held);

// Memory that is freed all at once. It starts as {0}.
typedef struct {
    char *next;
    // What is left of the newest chunk, and the size of all chunks.
    size_t room, size;
    struct wmi_chunk *newest;
} wmi_arena;
// That of the handler's values.
extern wmi_arena wmi_values;

RARE void wmi_add_chunk(wmi_arena *arena, size_t size);
void wmi_free_arena(wmi_arena *arena);

INLINE size_t wmi_aligned(size_t size) {
    return (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
}

INLINE void *wmi_take(wmi_arena *arena, size_t size) {
    if (size >= arena->room) wmi_add_chunk(arena, size);
    char *taken = arena->next;
    arena->next += wmi_aligned(size);
    arena->room -= wmi_aligned(size);
    return taken;
}

// Frees the value that was taken last.
INLINE void wmi_give_back(char *value) {
    wmi_values.room += (size_t)(wmi_values.next - value);
    wmi_values.next = value;
}

// A copy that lasts as the handler's values do, with a NUL after it.
INLINE wm_json wmi_copy(const char *text, size_t size, const char *name) {
    char *copy = wmi_take(&wmi_values, size + 1);
    *wmi_put(copy, text, size) = '\0';
    return (wm_json){copy, size, name};
}

// Makes the values so far last for ever.
void wmi_keep_values(void);
// Frees all other values and held buffers.
void wmi_free_values(void);

// What wm_failed returns.
extern bool wmi_has_failed;

// The length of the UTF-8 character at the start of `text`, or 0 if there is none.
size_t wmi_character_size(const char *text, size_t size);
// The length of the start of `text` that is UTF-8. It fails if that is not all.
size_t wmi_check_utf8(const char *text, size_t size);

// Appends text as a JSON string, with the escapes that the other SDKs use.
void wmi_append_quoted(wmi_buffer *out, const char *text, size_t size);
// The value with no space around it, or an absent one if it is not JSON.
wm_json wmi_trimmed(wm_json value);
// Fails because the value is not what was wanted, such as "an integer".
RARE void wmi_fail_as(wm_json value, const char *wanted);
// Whether the value is an integer that fits.
bool wmi_read_int(wm_json value, int64_t *number);

// Whether it has quotes at both ends, as text with no space around it does.
INLINE bool wmi_is_quoted(wm_json value) {
    return value.text && value.size >= 2 && value.text[0] == '"' && value.text[value.size - 1] == '"';
}

// What is written for a value.
INLINE wm_json wmi_or_null(wm_json value) { return value.text ? value : (wm_json){"null", 4, NULL}; }

// An object whose members are known, so that wm_field need not search it.
extern struct wmi_index {
    wm_json object;
    wm_member *members;
    size_t count;
} wmi_index;

// The functions that the macros have declared, in order.
extern wmi_function *wmi_first_function;

#endif
