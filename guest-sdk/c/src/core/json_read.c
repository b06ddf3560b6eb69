// Turns JSON values into C's.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

// The value with no space around it, or an absent one after a failure.
static wm_json expect(wm_json value, wm_type type, const char *wanted) {
    wm_json trimmed = wm_type_of(value) == type ? wmi_trimmed(value) : ABSENT;
    if (!trimmed.text) wmi_fail_as(value, wanted);
    return trimmed;
}

bool wm_to_bool(wm_json value) {
    value = expect(value, WM_TYPE_BOOL, "true or false");
    return value.text && value.text[0] == 't';
}

// Reads an integer that has no space around it.
INLINE bool read_digits(wm_json value, int64_t *number) {
    if (!value.text || value.size == 0) return false;
    bool is_negative = value.text[0] == '-';
    const size_t most_digits = 19, digits = value.size - is_negative;
    if (digits == 0 || digits > most_digits || (digits > 1 && value.text[is_negative] == '0')) return false;
    uint64_t magnitude = 0;
    for (size_t i = is_negative; i < value.size; i++) {
        unsigned digit = (unsigned)(value.text[i] - '0');
        if (digit > 9) return false;
        magnitude = magnitude * 10 + digit;
    }
    if (magnitude > (uint64_t)INT64_MAX + is_negative) return false;
    *number = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    return true;
}

bool wmi_read_int(wm_json value, int64_t *number) {
    return read_digits(value, number) || read_digits(wmi_trimmed(value), number);
}

RARE static int64_t to_spaced_int(wm_json value) {
    int64_t number = 0;
    if (!wmi_read_int(value, &number)) wmi_fail_as(value, "a 64-bit integer");
    return number;
}

int64_t wm_to_int(wm_json value) {
    int64_t number;
    return read_digits(value, &number) ? number : to_spaced_int(value);
}

double wm_to_double(wm_json value) {
    value = expect(value, WM_TYPE_NUMBER, "a number");
    if (!value.text) return 0;
    double number = strtod(wmi_copy(value.text, value.size, NULL).text, NULL);
    if (isfinite(number)) return number;
    wmi_fail_as(value, "a number that a double holds");
    return 0;
}

static uint32_t read_hex(const char *digits) {
    uint32_t code = 0;
    for (int i = 0; i < 4; i++) {
        code = code << 4 | (uint32_t)(digits[i] <= '9' ? digits[i] - '0' : (digits[i] | 0x20) - 'a' + 10);
    }
    return code;
}

static char *write_utf8(char *out, uint32_t code) {
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0) *out++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return out;
}

// Reads the escape at `*at` in a string that has been checked. False means half a surrogate pair.
static bool read_escape(const char **at, uint32_t *code) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *escape = *at;
    if (escape[1] != 'u') {
        *code = (uint32_t)meanings[strchr(letters, escape[1]) - letters];
        *at += 2;
        return true;
    }
    *code = read_hex(escape + 2);
    *at += 6;
    if (*code < 0xD800 || *code >= 0xE000) return true;
    uint32_t low = escape[6] == '\\' && escape[7] == 'u' ? read_hex(escape + 8) : 0;
    if (*code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) return false;
    *code = 0x10000 + ((*code - 0xD800) << 10) + (low - 0xDC00);
    *at += 6;
    return true;
}

// The text of a string that is ASCII with no escape, or NULL for any other value.
INLINE const char *to_plain_text(wm_json value) {
    if (!wmi_is_quoted(value)) return NULL;
    char *text = wmi_take(&wmi_values, value.size);
    text[value.size - 2] = '\0';
    if (wmi_put_plain(text, value.text + 1, value.size - 2)) return text;
    wmi_give_back(text);
    return NULL;
}

const char *wm_to_sized_text(wm_json value, size_t *size) {
    const char *plain = to_plain_text(value);
    if (plain) {
        *size = value.size - 2;
        return plain;
    }
    *size = 0;
    value = expect(value, WM_TYPE_TEXT, "text");
    if (!value.text) return "";
    char *text = wm_alloc(value.size), *out = text;
    for (const char *at = value.text + 1; *at != '"';) {
        uint32_t code;
        if (*at != '\\') {
            *out++ = *at++;
        } else if (read_escape(&at, &code)) {
            out = write_utf8(out, code);
        } else {
            wmi_fail_as(value, "Unicode text");
            return "";
        }
    }
    *out = '\0';
    *size = (size_t)(out - text);
    return text;
}

__attribute__((noinline)) static const char *to_any_text(wm_json value) {
    size_t size;
    const char *text = wm_to_sized_text(value, &size);
    if (strlen(text) == size) return text;
    wmi_fail_as(value, "text with no NUL");
    return "";
}

const char *wm_to_text(wm_json value) {
    const char *plain = to_plain_text(value);
    return plain ? plain : to_any_text(value);
}

// Passes over Unicode's white space.
static const char *after_space(const char *text) {
    static const char spaces[] = " \t\n\v\f\r\xc2\x85\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
                                 "\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000";
    for (;;) {
        char character[5] = {0};
        size_t size = *text ? wmi_character_size(text, strlen(text)) : 0;
        if (size == 0 || !strstr(spaces, memcpy(character, text, size))) return text;
        text += size;
    }
}

// Adds the count and the unit at `*at` to `*total`, and moves past them.
static bool add_duration(const char **at, int64_t *total) {
    static const struct {
        const char *name;
        int64_t millis;
    } units[] = {{"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", 86400000}};
    const int64_t longest = INT64_C(3660000) * 86400000;
    const char *text = *at;
    // JSON allows no zero in front of a number, and a duration does.
    while (text[0] == '0' && text[1] >= '0' && text[1] <= '9') text++;
    size_t digits = strspn(text, "0123456789");
    int64_t count;
    if (!wmi_read_int((wm_json){text, digits, NULL}, &count)) return false;
    const char *unit = after_space(text + digits);
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        size_t letters = strlen(units[i].name);
        if (strncmp(unit, units[i].name, letters) != 0) continue;
        if (count > (longest - *total) / units[i].millis) return false;
        *total += count * units[i].millis;
        *at = after_space(unit + letters);
        return true;
    }
    return false;
}

int64_t wm_to_millis(wm_json value) {
    const char *text = wm_type_of(value) == WM_TYPE_TEXT ? wm_to_text(value) : "";
    for (int64_t total = 0; add_duration(&text, &total);) {
        if (*text == '\0') return total;
    }
    wmi_fail_as(value, "a duration such as \"250ms\", \"10s\", \"30m\", \"1h\" or \"7d\"");
    return 0;
}
