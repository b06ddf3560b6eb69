// Work on short runs of bytes, a word at a time. In Wasm a memcpy of unknown length is a call to the host,
// which costs more than copying a hundred bytes in place.
#ifndef WASMILL_BYTES_H
#define WASMILL_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
// Keeps a rare path out of its caller.
#define RARE __attribute__((noinline, cold))

enum { MOST_SHORT_BYTES = 128, MOST_INT_BYTES = 20 };

INLINE uint64_t wmi_load(const char *from, size_t size) {
    uint64_t word = 0;
    memcpy(&word, from, size);
    return word;
}

// Nonzero if the word has a byte that is not ASCII or that a JSON string must escape.
INLINE uint64_t wmi_unusual(uint64_t word) {
    const uint64_t ones = UINT64_MAX / 255;
    return (word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones)) &
           ones * 0x80;
}

// Copies text, and returns whether it can stand in a JSON string with no further check.
INLINE bool wmi_put_plain(char *to, const char *from, size_t size) {
    if (size >= 8) {
        uint64_t first = wmi_load(from, 8), last = wmi_load(from + size - 8, 8);
        uint64_t found = wmi_unusual(first) | wmi_unusual(last);
        memcpy(to, &first, 8);
#ifdef __clang__
#pragma clang loop unroll(disable)
#endif
        for (size_t i = 8; i + 8 < size; i += 8) {
            uint64_t word = wmi_load(from + i, 8);
            // This keeps the compiler from making the loop a memcpy again.
            __asm__("" : "+r"(word));
            memcpy(to + i, &word, 8);
            found |= wmi_unusual(word);
        }
        memcpy(to + size - 8, &last, 8);
        return !found;
    }
    if (size >= 4) {
        uint64_t first = wmi_load(from, 4), last = wmi_load(from + size - 4, 4);
        memcpy(to, &first, 4);
        memcpy(to + size - 4, &last, 4);
        return !wmi_unusual(first | last << 32);
    }
    if (size == 0) return true;
    uint64_t first = wmi_load(from, 1), middle = wmi_load(from + size / 2, 1),
             last = wmi_load(from + size - 1, 1);
    to[0] = (char)first;
    to[size / 2] = (char)middle;
    to[size - 1] = (char)last;
    return !(wmi_unusual(first | middle << 8 | last << 16) & 0xFFFFFF);
}

// As memcpy, but it returns the end of the copy.
INLINE char *wmi_put(char *to, const char *from, size_t size) {
    if (size > MOST_SHORT_BYTES) {
        memcpy(to, from, size);
    } else {
        wmi_put_plain(to, from, size);
    }
    return to + size;
}

// Reads the next 8 bytes of text that has a NUL at its end, and returns how many come before that. What
// follows the NUL in `*word` is arbitrary.
INLINE size_t wmi_peek(const char *text, uint64_t *word) {
#ifdef __wasm__
    // Memory ends at the end of a page, so a word that is within one can be read whole.
    const uint64_t ones = UINT64_MAX / 255;
    const uintptr_t page = 65536;
    if (__builtin_expect((uintptr_t)text % page <= page - 8, true)) {
        *word = wmi_load(text, 8);
        uint64_t zeros = (*word - ones) & ~*word & ones * 0x80;
        return (zeros ? (size_t)__builtin_ctzll(zeros) : 64) / 8;
    }
#endif
    size_t size = 0;
    for (*word = 0; size < 8 && text[size]; size++) *word |= wmi_load(text + size, 1) << 8 * size;
    return size;
}

// As strlen, which in Wasm's C library reads a byte at a time.
INLINE size_t wmi_length(const char *text) {
    uint64_t word;
    size_t size = 0, more;
    do size += more = wmi_peek(text + size, &word);
    while (more == 8);
    return size;
}

// Writes at most MOST_INT_BYTES, and returns their end.
char *wmi_put_int(char *to, int64_t value);

// Whether two runs of `size` bytes are equal.
INLINE bool wmi_same(const char *a, const char *b, size_t size) {
    size_t i = 0;
    for (; i + 8 <= size; i += 8) {
        if (wmi_load(a + i, 8) != wmi_load(b + i, 8)) return false;
    }
    while (i < size && a[i] == b[i]) i++;
    return i == size;
}

#endif
