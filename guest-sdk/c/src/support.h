// Memory and text, for the SDK's own files. Its private names that link start with wmi_.
#ifndef WASMILL_SUPPORT_H
#define WASMILL_SUPPORT_H

#include <wasmill/json.h>

#define ABSENT ((wm_json){0})

// Bytes on the heap that can grow. It starts as {0}.
typedef struct {
    char *data;
    size_t size, capacity;
} wmi_buffer;

// As realloc, but it never returns NULL.
void *wmi_resize(void *memory, size_t size);
// Adds `size` bytes for the caller to fill in.
void *wmi_extend(wmi_buffer *buffer, size_t size);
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

// A copy that lasts as the handler's values do, with a NUL after it.
wm_json wmi_copy(const char *text, size_t size, const char *name);
// Makes the values so far last for ever.
void wmi_keep_values(void);
// Frees all other values and held buffers.
void wmi_free_values(void);

// The message of wm_fail, which is then forgotten. NULL if there is none.
char *wmi_take_failure(void);

// The length of the UTF-8 character at the start of `text`, or 0 if there is none.
size_t wmi_character_size(const char *text, size_t size);

// Appends text as a JSON string, with the escapes that the other SDKs use.
void wmi_append_quoted(wmi_buffer *out, const char *text, size_t size);
// The value with no space around it, or an absent one if it is not JSON.
wm_json wmi_trimmed(wm_json value);
// Fails because the value is not what was wanted, such as "an integer".
void wmi_fail_as(wm_json value, const char *wanted);
// Whether the value is an integer that fits.
bool wmi_read_int(wm_json value, int64_t *number);

// What is written for a value.
static inline wm_json wmi_or_null(wm_json value) { return value.text ? value : wm_null(); }

#endif
