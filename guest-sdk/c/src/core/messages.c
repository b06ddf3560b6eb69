// Failures, panics and log lines.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <wasmill.h>

#include "../abi.h"
#include "support.h"

enum { MESSAGE_BYTES = 2048 };

static char failure[MESSAGE_BYTES];
bool wmi_has_failed;

size_t wmi_character_size(const char *text, size_t size) {
    static const uint32_t lowest_of_size[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char first = (unsigned char)text[0];
    if (first < 0x80) return 1;
    size_t length = first >= 0xF0 ? 4 : first >= 0xE0 ? 3 : 2;
    if (first < 0xC0 || first >= 0xF8 || length > size) return 0;
    uint32_t code = first & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3F);
    }
    bool is_surrogate = code >= 0xD800 && code < 0xE000;
    return code >= lowest_of_size[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

size_t wmi_check_utf8(const char *text, size_t size) {
    for (size_t i = 0; i < size;) {
        size_t length = wmi_character_size(text + i, size - i);
        if (length == 0) {
            wm_fail("text must be UTF-8, and has the byte 0x%02x at offset %zu", (unsigned char)text[i], i);
            return i;
        }
        i += length;
    }
    return size;
}

// The host traps on a string that is not UTF-8, as one that was cut short may be.
static size_t format_message(char *message, const char *format, va_list arguments) {
    if (vsnprintf(message, MESSAGE_BYTES, format, arguments) < 0) message[0] = '\0';
    size_t size = strlen(message);
    for (size_t i = 0; i < size;) {
        size_t length = wmi_character_size(message + i, size - i);
        if (length == 0) message[i++] = '?';
        i += length;
    }
    return size;
}

void wm_fail(const char *format, ...) {
    if (wmi_has_failed) return;
    va_list arguments;
    va_start(arguments, format);
    format_message(failure, format, arguments);
    va_end(arguments);
    wmi_has_failed = true;
}

bool wm_failed(void) { return wmi_has_failed; }

const char *wm_take_failure(void) {
    const char *message = wmi_has_failed ? failure : NULL;
    wmi_has_failed = false;
    return message;
}

void wmi_panic_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (wmi_has_failed) fprintf(stderr, "%s\n", failure);
    fprintf(stderr, "panicked at %s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    __builtin_trap();
}

void wm_log(wm_level level, const char *format, ...) {
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    size_t size = format_message(message, format, arguments);
    va_end(arguments);
#ifdef __wasm__
    wmi_host_log(level, message, size);
#else
    (void)level;
    fprintf(stderr, "%.*s\n", (int)size, message);
#endif
}
