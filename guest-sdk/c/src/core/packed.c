// Turns MessagePack into JSON text.
#include "packed.h"

enum { MOST_DEPTH = 128 };

typedef struct {
    const char *at, *end;
    bool is_damaged;
} reader;

static wmi_buffer out;

// The next `size` bytes, or NULL if there are fewer.
static const char *take(reader *in, size_t size) {
    in->is_damaged |= size > (size_t)(in->end - in->at);
    if (in->is_damaged) return NULL;
    in->at += size;
    return in->at - size;
}

static uint64_t take_number(reader *in, size_t size) {
    const char *bytes = take(in, size);
    uint64_t number = 0;
    for (size_t i = 0; bytes && i < size; i++) number = number << 8 | (unsigned char)bytes[i];
    return number;
}

static void add(wm_json value) { wmi_append(&out, value.text, value.size); }

static void add_unsigned(uint64_t number) {
    if (number > INT64_MAX) add(wm_int((int64_t)(number / 10)));
    add(wm_int((int64_t)(number > INT64_MAX ? number % 10 : number)));
}

static void add_signed(reader *in, size_t size) {
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    add(wm_int((int64_t)((take_number(in, size) ^ sign) - sign)));
}

static void add_double(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    add(wm_double(number));
}

static void add_text(reader *in, size_t size) {
    const char *text = take(in, size);
    if (text) wmi_append_quoted(&out, text, size);
}

static void add_extension(reader *in, size_t size) {
    in->is_damaged |= take_number(in, 1) != 0;
    const char *text = take(in, size);
    if (text) wmi_append(&out, text, size);
}

static void add_value(reader *in, int depth);

static void add_children(reader *in, size_t count, const char *brackets, int depth) {
    in->is_damaged |= depth == MOST_DEPTH;
    wmi_append(&out, brackets, 1);
    for (size_t i = 0; i < count && !in->is_damaged; i++) {
        if (i > 0) wmi_append(&out, ",", 1);
        if (brackets[0] == '{') {
            add_value(in, depth + 1);
            wmi_append(&out, ":", 1);
        }
        add_value(in, depth + 1);
    }
    wmi_append(&out, brackets + 1, 1);
}

static void add_value(reader *in, int depth) {
    unsigned tag = (unsigned)take_number(in, 1);
    if (tag < 0x80 || tag >= 0xE0) {
        add(wm_int((int8_t)tag));
    } else if (tag < 0xA0) {
        add_children(in, tag & 15, tag < 0x90 ? "{}" : "[]", depth);
    } else if (tag < 0xC0) {
        add_text(in, tag & 31);
    } else if (tag == 0xC0 || tag == 0xC2 || tag == 0xC3) {
        add(tag == 0xC0 ? wm_null() : wm_bool(tag == 0xC3));
    } else if (tag >= 0xC7 && tag <= 0xC9) {
        add_extension(in, (size_t)take_number(in, 1u << (tag - 0xC7)));
    } else if (tag < 0xCB) {
        in->is_damaged = true;
    } else if (tag == 0xCB) {
        add_double(take_number(in, 8));
    } else if (tag <= 0xCF) {
        add_unsigned(take_number(in, 1u << (tag - 0xCC)));
    } else if (tag <= 0xD3) {
        add_signed(in, 1u << (tag - 0xD0));
    } else if (tag <= 0xD8) {
        add_extension(in, 1u << (tag - 0xD4));
    } else if (tag <= 0xDB) {
        add_text(in, (size_t)take_number(in, 1u << (tag - 0xD9)));
    } else {
        add_children(in, (size_t)take_number(in, 2u << (tag & 1)), tag < 0xDE ? "[]" : "{}", depth);
    }
}

wm_json wmi_unpack_any(const char **at, const char *end, const char *state) {
    reader in = {*at, end, false};
    out.size = 0;
    add_value(&in, 0);
    *at = in.at;
    if (!in.is_damaged) return wmi_copy(out.data, out.size, state);
    wm_fail("a value of the state `%s` is not in the SDKs' encoding", state);
    return ABSENT;
}
