// Finds the parts of JSON text, and checks what it passes over.
#include <string.h>

#include "support.h"

enum { MOST_DEPTH = 128, SHOWN_BYTES = 60 };

struct wmi_index wmi_index;

// Each skip_ function returns the end of what starts at `at`, or NULL if that is not JSON.

static const char *skip_space(const char *at, const char *end) {
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) at++;
    return at;
}

static const char *skip_word(const char *at, const char *end, const char *word) {
    size_t size = strlen(word);
    return (size_t)(end - at) >= size && memcmp(at, word, size) == 0 ? at + size : NULL;
}

static const char *skip_digits(const char *at, const char *end) {
    const char *start = at;
    while (at < end && *at >= '0' && *at <= '9') at++;
    return at > start ? at : NULL;
}

static const char *skip_number(const char *at, const char *end) {
    if (*at == '-') at++;
    at = at < end && *at == '0' ? at + 1 : skip_digits(at, end);
    if (at && at < end && *at == '.') at = skip_digits(at + 1, end);
    if (at && at < end && (*at == 'e' || *at == 'E')) {
        at++;
        at = skip_digits(at < end && (*at == '+' || *at == '-') ? at + 1 : at, end);
    }
    return at;
}

static bool is_among(char c, const char *choices) { return c != '\0' && strchr(choices, c); }

static const char *skip_escape(const char *at, const char *end) {
    if (end - at >= 2 && is_among(at[1], "\"\\/bfnrt")) return at + 2;
    if (end - at < 6 || at[1] != 'u') return NULL;
    for (int i = 2; i < 6; i++) {
        if (!is_among(at[i], "0123456789abcdefABCDEF")) return NULL;
    }
    return at + 6;
}

static const char *skip_string(const char *at, const char *end) {
    if (at == end || *at++ != '"') return NULL;
    while (at && at < end) {
        unsigned char byte = (unsigned char)*at;
        if (byte == '"') return at + 1;
        if (byte == '\\') {
            at = skip_escape(at, end);
        } else if (byte >= 0x80) {
            size_t size = wmi_character_size(at, (size_t)(end - at));
            at = size ? at + size : NULL;
        } else {
            at = byte < 0x20 ? NULL : at + 1;
        }
    }
    return NULL;
}

static const char *skip_value(const char *at, const char *end, int depth);

static wm_json between(const char *start, const char *end, const char *name) {
    return (wm_json){start, (size_t)(end - start), name};
}

// Moves to the next child. At the end `next` is past the closing bracket, and after an error it is NULL.
static bool step(wm_children *cursor, int depth) {
    const char *end = cursor->parent.text + cursor->parent.size, *at = skip_space(cursor->next, end);
    bool is_object = cursor->parent.text[0] == '{', is_first = !cursor->value.text;
    cursor->next = NULL;
    if (at < end && *at == (is_object ? '}' : ']')) {
        cursor->next = at + 1;
        return false;
    }
    if (!is_first && (at == end || *at++ != ',')) return false;
    if (is_object) {
        const char *name = skip_space(at, end);
        if (!(at = skip_string(name, end))) return false;
        cursor->name = between(name, at, NULL);
        at = skip_space(at, end);
        if (at == end || *at++ != ':') return false;
    }
    at = skip_space(at, end);
    if (!(cursor->next = skip_value(at, end, depth))) return false;
    cursor->value = between(at, cursor->next, cursor->parent.name);
    return true;
}

static const char *skip_value(const char *at, const char *end, int depth) {
    if (at == end) return NULL;
    switch (*at) {
    case '"': return skip_string(at, end);
    case 't': return skip_word(at, end, "true");
    case 'f': return skip_word(at, end, "false");
    case 'n': return skip_word(at, end, "null");
    case '{':
    case '[': {
        if (depth == MOST_DEPTH) return NULL;
        wm_children cursor = {.parent = between(at, end, NULL), .next = at + 1};
        while (step(&cursor, depth + 1)) continue;
        return cursor.next;
    }
    default: return skip_number(at, end);
    }
}

void wmi_fail_as(wm_json value, const char *wanted) {
    const char *name = value.name ? value.name : "value";
    bool is_cut = value.size > SHOWN_BYTES;
    if (!value.text) {
        wm_fail("`%s` is missing", name);
    } else {
        int shown = is_cut ? SHOWN_BYTES : (int)value.size;
        wm_fail("`%s` must be %s, and is %.*s%s", name, wanted, shown, value.text, is_cut ? "..." : "");
    }
}

wm_json wmi_trimmed(wm_json value) {
    if (!value.text) return value;
    const char *end = value.text + value.size, *start = skip_space(value.text, end);
    const char *stop = skip_value(start, end, 0);
    return stop && skip_space(stop, end) == end ? between(start, stop, value.name) : ABSENT;
}

wm_json wm_parse(const char *text, size_t size) {
    wm_json given = {text, size, "text"}, value = wmi_trimmed(given);
    if (!value.text) wmi_fail_as(given, "JSON");
    return value;
}

wm_type wm_type_of(wm_json value) {
    if (!value.text) return WM_TYPE_ABSENT;
    const char *end = value.text + value.size, *start = skip_space(value.text, end);
    switch (start < end ? *start : '\0') {
    case 'n': return WM_TYPE_NULL;
    case 't':
    case 'f': return WM_TYPE_BOOL;
    case '"': return WM_TYPE_TEXT;
    case '[': return WM_TYPE_ARRAY;
    case '{': return WM_TYPE_OBJECT;
    default: return WM_TYPE_NUMBER;
    }
}

__attribute__((noinline)) static bool is_null_text(wm_json value) {
    return wm_type_of(value) == WM_TYPE_NULL && wmi_trimmed(value).text;
}

bool wm_is_null(wm_json value) {
    if (!value.text) return true;
    if (value.size == 0 || (value.text[0] > ' ' && value.text[0] != 'n')) return false;
    return is_null_text(value);
}

wm_json wm_or(wm_json value, wm_json fallback) { return wm_is_null(value) ? fallback : value; }

static wm_children children_as(wm_json parent, bool fits, const char *wanted) {
    if (!fits) {
        if (!wm_is_null(parent)) wmi_fail_as(parent, wanted);
        return (wm_children){0};
    }
    const char *end = parent.text + parent.size, *start = skip_space(parent.text, end);
    return (wm_children){.parent = between(start, end, parent.name), .next = start + 1};
}

wm_children wm_children_of(wm_json parent) {
    return children_as(parent, wm_type_of(parent) >= WM_TYPE_ARRAY, "an array or an object");
}

bool wm_next_child(wm_children *cursor) {
    if (!cursor->next) return false;
    if (step(cursor, 1)) return true;
    if (!cursor->next) wmi_fail_as(cursor->parent, "JSON");
    cursor->next = NULL;
    return false;
}

static bool has_name(wm_json quoted, const char *name, size_t size) {
    const char *text = quoted.text + 1;
    size_t length = quoted.size - 2;
    // Escapes only ever make a name longer.
    if (length >= size && memchr(text, '\\', length)) text = wm_to_sized_text(quoted, &length);
    return length == size && memcmp(text, name, size) == 0;
}

// A quick look for the name in quotes, or for an escape that might spell it.
static bool may_have_name(const char *at, const char *end, const char *name, size_t size) {
    for (; (size_t)(end - at) > size + 1; at++) {
        if (*at == '\\') return true;
        if (*at == '"' && at[size + 1] == '"' && memcmp(at + 1, name, size) == 0) return true;
    }
    return false;
}

__attribute__((noinline)) static wm_json search(wm_json object, const char *name) {
    wm_children cursor = children_as(object, wm_type_of(object) == WM_TYPE_OBJECT, "an object");
    wm_json found = ABSENT;
    for (size_t size = strlen(name); wm_next_child(&cursor);) {
        if (!has_name(cursor.name, name, size)) continue;
        found = cursor.value;
        if (!may_have_name(cursor.next, object.text + object.size, name, size)) break;
    }
    return (wm_json){found.text, found.size, name};
}

INLINE bool is_same_name(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

wm_json wm_field(wm_json object, const char *name) {
    if (!object.text || object.text != wmi_index.object.text || object.size != wmi_index.object.size) {
        return search(object, name);
    }
    for (size_t i = 0; i < wmi_index.count; i++) {
        const wm_member *member = &wmi_index.members[i];
        if (is_same_name(name, member->name)) return (wm_json){member->value.text, member->value.size, name};
    }
    return (wm_json){.name = name};
}

wm_json wm_item(wm_json array, size_t index) {
    wm_children cursor = children_as(array, wm_type_of(array) == WM_TYPE_ARRAY, "an array");
    while (wm_next_child(&cursor)) {
        if (index-- == 0) return cursor.value;
    }
    return (wm_json){.name = array.name};
}
