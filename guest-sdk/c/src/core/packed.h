// State values in the packed form of operator.wit. This SDK writes each as the extension that holds JSON
// text, so that a value comes back byte for byte. It reads all that other SDKs write.
#ifndef WASMILL_PACKED_H
#define WASMILL_PACKED_H

#include "support.h"

enum { PACKED_EXT_8 = 0xC7, PACKED_EXT_32 = 0xC9 };

// These two take a value that is not absent.
INLINE size_t wmi_packed_size(wm_json value) { return value.size + (value.size <= UINT8_MAX ? 3 : 6); }

INLINE void wmi_pack(char *to, wm_json value) {
    if (value.size <= UINT8_MAX) {
        *to++ = (char)PACKED_EXT_8;
        *to++ = (char)value.size;
    } else {
        uint32_t big_endian = __builtin_bswap32((uint32_t)value.size);
        *to++ = (char)PACKED_EXT_32;
        memcpy(to, &big_endian, sizeof big_endian);
        to += sizeof big_endian;
    }
    *to++ = 0;
    wmi_put(to, value.text, value.size);
}

wm_json wmi_unpack_any(const char **at, const char *end, const char *state);

// The value at `*at`, which moves past it. It lasts as the handler's values do.
INLINE wm_json wmi_unpack_next(const char **at, const char *end, const char *state) {
    const unsigned char *head = (const unsigned char *)*at;
    if (end - *at < 3 || head[0] != PACKED_EXT_8 || head[2] != 0 || head[1] > end - *at - 3) {
        return wmi_unpack_any(at, end, state);
    }
    *at += 3 + head[1];
    return wmi_copy((const char *)head + 3, head[1], state);
}

// The same for a value by itself, which is absent if it has no bytes.
INLINE wm_json wmi_unpack(const char *packed, size_t size, const char *state) {
    return size > 0 ? wmi_unpack_next(&packed, packed + size, state) : (wm_json){.name = state};
}

#endif
