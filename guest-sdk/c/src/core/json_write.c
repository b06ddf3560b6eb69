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

// The eight decimal digits of a number below 100,000,000, one in each byte and the first in the lowest.
INLINE uint64_t spread_digits(uint64_t number) {
    uint64_t high = number * 109951163 >> 40;
    uint64_t fours = high | (number - high * 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x7F0000007F;
    uint64_t twos = hundreds | (fours - hundreds * 100) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
    return tens | (twos - tens * 10) << 8;
}

enum { EIGHT_DIGITS = 100000000 };
#define ZEROS UINT64_C(0x3030303030303030)

// Writes 8 bytes, and returns the end of those that the number needs.
INLINE char *put_small(char *to, uint64_t number) {
    uint64_t digits = spread_digits(number);
    int zeros = __builtin_ctzll(digits | (uint64_t)1 << 56) / 8;
    digits = (digits | ZEROS) >> 8 * zeros;
    memcpy(to, &digits, 8);
    return to + 8 - zeros;
}

static char *put_large(char *to, uint64_t number) {
    uint64_t high = number / EIGHT_DIGITS, digits = spread_digits(number % EIGHT_DIGITS) | ZEROS;
    to = high < EIGHT_DIGITS ? put_small(to, high) : put_large(to, high);
    memcpy(to, &digits, 8);
    return to + 8;
}

char *wmi_put_int(char *to, int64_t value) {
    uint64_t magnitude = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    if (value < 0) *to++ = '-';
    return magnitude < EIGHT_DIGITS ? put_small(to, magnitude) : put_large(to, magnitude);
}

// "000" to "999", each with a NUL after it.
#define TEN(a) a "0", a "1", a "2", a "3", a "4", a "5", a "6", a "7", a "8", a "9"
#define HUNDRED(a) \
    TEN(a "0"), TEN(a "1"), TEN(a "2"), TEN(a "3"), TEN(a "4"), TEN(a "5"), TEN(a "6"), TEN(a "7"), \
        TEN(a "8"), TEN(a "9")
static const char below_1000[][4] = {HUNDRED("0"), HUNDRED("1"), HUNDRED("2"), HUNDRED("3"), HUNDRED("4"),
                                     HUNDRED("5"), HUNDRED("6"), HUNDRED("7"), HUNDRED("8"), HUNDRED("9")};

wm_json wm_int(int64_t value) {
    if (value >= 0 && value < 1000) {
        size_t zeros = (size_t)(value < 10) + (value < 100);
        return (wm_json){below_1000[value] + zeros, 3 - zeros, NULL};
    }
    char *text = wmi_take(&wmi_values, MOST_INT_BYTES);
    return (wm_json){text, (size_t)(wmi_put_int(text, value) - text), NULL};
}

// A number of up to 15 digits and 4 decimals, such as a price, or an absent value for any other.
static wm_json short_decimal(double value) {
    const int64_t scale = 10000;
    double magnitude = fabs(value);
    if (value == 0 || magnitude >= 1e11) return ABSENT;
    int64_t scaled = (int64_t)(magnitude * (double)scale + 0.5);
    if ((double)scaled / (double)scale != magnitude) return ABSENT;
    char *text = wm_alloc(MOST_INT_BYTES + 1);
    text[0] = '-';
    // The point takes the place of a 1 that keeps the fraction's first zeros.
    char *point = wmi_put_int(text + (value < 0), scaled / scale);
    char *end = wmi_put_int(point, scale + scaled % scale);
    *point = '.';
    while (end > point + 2 && end[-1] == '0') end--;
    *end = '\0';
    return (wm_json){text, (size_t)(end - text), NULL};
}

wm_json wm_double(double value) {
    if (!isfinite(value)) {
        wm_fail("%f cannot be written as JSON", value);
        return ABSENT;
    }
    wm_json decimal = short_decimal(value);
    if (decimal.text) return decimal;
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

static void append_escaped(wmi_buffer *out, const char *text, size_t size) {
    size = wmi_check_utf8(text, size);
    size_t copied = 0;
    for (size_t i = 0; i < size; i++) {
        if ((unsigned char)text[i] >= 0x20 && text[i] != '"' && text[i] != '\\') continue;
        wmi_append(out, text + copied, i - copied);
        append_escape(out, text[i]);
        copied = i + 1;
    }
    wmi_append(out, text + copied, size - copied);
}

// Writes `size` + 2 bytes, and returns whether they are the text's JSON.
INLINE bool put_quoted(char *to, const char *text, size_t size) {
    to[0] = to[size + 1] = '"';
    return wmi_put_plain(to + 1, text, size);
}

void wmi_append_quoted(wmi_buffer *out, const char *text, size_t size) {
    if (put_quoted(wmi_reserve(out, size + 2), text, size)) {
        out->size += size + 2;
        return;
    }
    append_byte(out, '"');
    append_escaped(out, text, size);
    append_byte(out, '"');
}

__attribute__((noinline)) static wm_json escaped_text(const char *text, size_t size) {
    draft.size = 0;
    wmi_append_quoted(&draft, text, size);
    return wmi_copy(draft.data, draft.size, NULL);
}

wm_json wm_sized_text(const char *text, size_t size) {
    if (!text) return wm_null();
    char *quoted = wmi_take(&wmi_values, size + 3);
    quoted[size + 2] = '\0';
    if (put_quoted(quoted, text, size)) return (wm_json){quoted, size + 2, NULL};
    wmi_give_back(quoted);
    return escaped_text(text, size);
}

wm_json wm_text(const char *text) { return wm_sized_text(text, text ? wmi_length(text) : 0); }

// An item has no name.
static void add_child(wmi_buffer *out, const char *name, wm_json value) {
    append_byte(out, out->size > 0 ? ',' : name ? '{' : '[');
    if (name) {
        wmi_append_quoted(out, name, wmi_length(name));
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

// Takes any members, also those whose names need escapes.
__attribute__((noinline)) static wm_json drafted_object(const wm_member *members, size_t count) {
    draft.size = 0;
    for (size_t i = 0; i < count; i++) add_member(&draft, members[i].name, members[i].value);
    return finish(&draft, "{}");
}

// Writes a name with no quotes, and returns its end. NULL if it needs a closer look, or comes near `limit`.
INLINE char *put_name(char *to, const char *limit, const char *name) {
    for (; to < limit; to += 8, name += 8) {
        uint64_t word;
        size_t size = wmi_peek(name, &word);
        uint64_t unusual = wmi_unusual(word);
        memcpy(to, &word, 8);
        if (size < 8) return unusual & (((uint64_t)1 << 8 * size) - 1) ? NULL : to + size;
        if (unusual) break;
    }
    return NULL;
}

wm_json wm_object(const wm_member *members, size_t count) {
    // It is written in the arena's free space, and taken once its size is known. The margin is for the last
    // word of a name, and for punctuation.
    const size_t margin = 16;
    if (count == 0 || wmi_values.room <= margin) return drafted_object(members, count);
    char *start = wmi_values.next, *at = start, *limit = start + wmi_values.room - margin;
    for (const wm_member *member = members; member < members + count; member++) {
        wm_json value = wmi_or_null(member->value);
        memcpy(at, ",\"", 2);
        at = member->name ? put_name(at + 2, limit, member->name) : NULL;
        if (!at || at > limit || value.size > (size_t)(limit - at)) return drafted_object(members, count);
        memcpy(at, "\":", 2);
        at = wmi_put(at + 2, value.text, value.size);
    }
    *start = '{';
    memcpy(at, "}", 2);
    size_t size = (size_t)(at + 1 - start);
    return (wm_json){wmi_take(&wmi_values, size + 1), size, NULL};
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
