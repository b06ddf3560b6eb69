// Makes JSON values.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

// Where a value is put together before its size is known.
static wmi_buffer draft;

wm_json wm_null(void) { return (wm_json){"null", 4, NULL}; }

wm_json wm_bool(bool value) { return value ? (wm_json){"true", 4, NULL} : (wm_json){"false", 5, NULL}; }

wm_json wm_int(int64_t value) {
    const size_t most = sizeof "-9223372036854775808";
    char *end = (char *)wm_alloc(most) + most, *start = end;
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        *--start = (char)('0' + magnitude % 10);
    } while (magnitude /= 10);
    if (value < 0) *--start = '-';
    return (wm_json){start, (size_t)(end - start), NULL};
}

wm_json wm_double(double value) {
    if (!isfinite(value)) {
        wm_fail("%f cannot be written as JSON", value);
        return ABSENT;
    }
    // The fewest of these digits that read back as the same number.
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) break;
    }
    if (!strpbrk(text, ".e")) strcat(text, ".0");
    return wmi_copy(text, strlen(text), NULL);
}

static void append_escape(wmi_buffer *out, char byte) {
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt", hex[] = "0123456789abcdef";
    const char *known = byte ? strchr(meanings, byte) : NULL;
    if (known) {
        wmi_append(out, (char[]){'\\', letters[known - meanings]}, 2);
    } else {
        wmi_append(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
    }
}

static void append_byte(wmi_buffer *out, char byte) { *(char *)wmi_extend(out, 1) = byte; }

void wmi_append_quoted(wmi_buffer *out, const char *text, size_t size) {
    append_byte(out, '"');
    size_t copied = 0;
    for (size_t i = 0; i < size;) {
        unsigned char byte = (unsigned char)text[i];
        size_t length = byte < 0x80 ? 1 : wmi_character_size(text + i, size - i);
        if (length == 0) {
            wm_fail("text must be UTF-8, and has the byte 0x%02x at offset %zu", byte, i);
            size = i;
        } else if (byte < 0x20 || byte == '"' || byte == '\\') {
            wmi_append(out, text + copied, i - copied);
            append_escape(out, text[i]);
            copied = i + 1;
        }
        i += length;
    }
    wmi_append(out, text + copied, size - copied);
    append_byte(out, '"');
}

wm_json wm_sized_text(const char *text, size_t size) {
    if (!text) return wm_null();
    draft.size = 0;
    wmi_append_quoted(&draft, text, size);
    return wmi_copy(draft.data, draft.size, NULL);
}

wm_json wm_text(const char *text) { return wm_sized_text(text, text ? strlen(text) : 0); }

// An item has no name.
static void add_child(wmi_buffer *out, const char *name, wm_json value) {
    append_byte(out, out->size > 0 ? ',' : name ? '{' : '[');
    if (name) {
        wmi_append_quoted(out, name, strlen(name));
        append_byte(out, ':');
    }
    value = wmi_or_null(value);
    wmi_append(out, value.text, value.size);
}

static void add_member(wmi_buffer *out, const char *name, wm_json value) {
    if (!name) wm_fail("a member of an object has no name");
    add_child(out, name, value);
}

static wm_json finish(wmi_buffer *out, const char *brackets) {
    if (out->size == 0) return (wm_json){brackets, 2, NULL};
    append_byte(out, brackets[1]);
    return wmi_copy(out->data, out->size, NULL);
}

wm_json wm_object(const wm_member *members, size_t count) {
    draft.size = 0;
    for (size_t i = 0; i < count; i++) add_member(&draft, members[i].name, members[i].value);
    return finish(&draft, "{}");
}

wm_json wm_array(const wm_json *items, size_t count) {
    draft.size = 0;
    for (size_t i = 0; i < count; i++) add_child(&draft, NULL, items[i]);
    return finish(&draft, "[]");
}

// The builder's text so far, which must not start with the other kind of bracket.
static wmi_buffer *built(wm_builder *builder, char bracket) {
    wmi_buffer *out = wmi_hold(&builder->held);
    if (out->size > 0 && out->data[0] != bracket)
        wm_fail("a builder is used for both an array and an object");
    return out;
}

void wm_add_item(wm_builder *array, wm_json value) { add_child(built(array, '['), NULL, value); }

void wm_add_member(wm_builder *object, const char *name, wm_json value) {
    add_member(built(object, '{'), name, value);
}

static wm_json finish_builder(wm_builder *builder, const char *brackets) {
    wm_json value = finish(built(builder, brackets[0]), brackets);
    wmi_drop(&builder->held);
    return value;
}

wm_json wm_finish_array(wm_builder *array) { return finish_builder(array, "[]"); }

wm_json wm_finish_object(wm_builder *object) { return finish_builder(object, "{}"); }
