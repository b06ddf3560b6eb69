// The encoding of map keys that all SDKs share: a tag byte, and a body that sorts as the key does.
#include <stdlib.h>
#include <string.h>

#include "guest.h"

#define SIGN_BIT ((uint64_t)1 << 63)

// With no spaces and with the usual escapes, however it was written. Numbers are left as they are, since a
// key that another SDK wrote must still find its entry.
static void append_compact(wmi_buffer *out, wm_json value) {
    wm_type type = wm_type_of(value);
    if (type == WM_TYPE_TEXT) {
        size_t size;
        const char *text = wm_to_sized_text(value, &size);
        wmi_append_quoted(out, text, size);
    } else if (type == WM_TYPE_ARRAY || type == WM_TYPE_OBJECT) {
        wmi_append(out, value.text, 1);
        size_t empty = out->size;
        for (wm_children child = wm_children_of(value); wm_next_child(&child);) {
            if (out->size > empty) wmi_append(out, ",", 1);
            if (type == WM_TYPE_OBJECT) {
                append_compact(out, child.name);
                wmi_append(out, ":", 1);
            }
            append_compact(out, child.value);
        }
        wmi_append(out, value.text + value.size - 1, 1);
    } else {
        wmi_append(out, value.text, value.size);
    }
}

// Whether it is a float with a whole value that fits. Not all languages tell that from an integer.
static bool read_whole_float(wm_json value, int64_t *number) {
    if (wm_type_of(value) != WM_TYPE_NUMBER) return false;
    const char *text = wmi_copy(value.text, value.size, NULL).text;
    if (!strpbrk(text, ".eE")) return false;
    double real = strtod(text, NULL);
    if (real < -(double)SIGN_BIT || real >= (double)SIGN_BIT) return false;
    *number = (int64_t)real;
    return (double)*number == real;
}

wm_json wmi_encode_key(wm_json key) {
    static wmi_buffer out;
    out.size = 0;
    if (wmi_is_quoted(key)) {
        *wmi_reserve(&out, key.size) = 's';
        if (wmi_put_plain(out.data + 1, key.text + 1, key.size - 2))
            return (wm_json){out.data, key.size - 1, NULL};
    }
    wm_json trimmed = wmi_trimmed(key);
    int64_t number;
    if (!trimmed.text) {
        wmi_fail_as(key, "JSON");
    } else if (wm_type_of(trimmed) == WM_TYPE_TEXT) {
        size_t size;
        const char *text = wm_to_sized_text(trimmed, &size);
        wmi_append(&out, "s", 1);
        wmi_append(&out, text, size);
    } else if (wmi_read_int(trimmed, &number) || read_whole_float(trimmed, &number)) {
        uint64_t big_endian = __builtin_bswap64((uint64_t)number ^ SIGN_BIT);
        wmi_append(&out, "i", 1);
        wmi_append(&out, &big_endian, sizeof big_endian);
    } else {
        wmi_append(&out, "j", 1);
        append_compact(&out, trimmed);
    }
    return (wm_json){out.data, out.size, NULL};
}

wm_json wmi_decode_key(wm_json key, const char *name) {
    char tag = key.size > 0 ? key.text[0] : '\0';
    wm_json decoded = ABSENT;
    if (tag == 'i' && key.size == 1 + sizeof(uint64_t)) {
        uint64_t bits = 0;
        for (size_t i = 1; i < key.size; i++) bits = bits << 8 | (unsigned char)key.text[i];
        decoded = wm_int((int64_t)(bits ^ SIGN_BIT));
    } else if (tag == 's') {
        decoded = wm_sized_text(key.text + 1, key.size - 1);
    } else if (tag == 'j') {
        decoded = wmi_copy(key.text + 1, key.size - 1, NULL);
    } else {
        wm_fail("a key of the state `%s` is not in the SDKs' encoding", name);
    }
    decoded.name = name;
    return decoded;
}
