// State values come back as they were written, here or by another SDK.
#include "../src/core/packed.h"
#include "check.h"

// Every start of a packed value is refused, and the whole is this JSON.
#define CHECK(packed, json) check(packed, sizeof packed - 1, json)

static void check(const char *packed, size_t size, const char *json) {
    for (size_t cut = 1; cut < size; cut++) {
        wmi_unpack(packed, cut, "x");
        assert(has_failed_with("a value of the state `x`"));
    }
    assert(is(wmi_unpack(packed, size, "x"), json));
}

static void test_own_values(void) {
    char bytes[300], packed[sizeof bytes + 6];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (char)i;
    for (size_t size = 0; size <= sizeof bytes; size++) {
        wm_json value = {bytes, size, NULL};
        wmi_pack(packed, value);
        wm_json back = wmi_unpack(packed, wmi_packed_size(value), "x");
        assert(back.text && back.size == size && memcmp(back.text, bytes, size) == 0);
    }
}

void test_packed(void) {
    test_own_values();
    CHECK("\x96\xC0\xC2\xC3\x7F\xE0\x80", "[null,false,true,127,-32,{}]");
    CHECK("\x93\xCC\xFF\xCD\x01\x2C\xCE\xFF\xFF\xFF\xFF", "[255,300,4294967295]");
    CHECK("\x93\xD0\x80\xD1\xFF\x7F\xD2\x00\x00\x00\x07", "[-128,-129,7]");
    CHECK("\xD3\x80\0\0\0\0\0\0\0", "-9223372036854775808");
    CHECK("\xCF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF", "18446744073709551615");
    CHECK("\xCB\x3F\xE0\0\0\0\0\0\0", "0.5");
    CHECK("\x82\xA1n\xD9\x02\n\0\xDA\0\x01m\xDB\0\0\0\0", "{\"n\":\"\\n\\u0000\",\"m\":\"\"}");
    CHECK("\xDC\0\x02\xDD\0\0\0\0\xDE\0\x01\xA0\xDF\0\0\0\0", "[[],{\"\":{}}]");
    CHECK("\x92\xD6\0true\xC8\0\x04\0null", "[true,null]");
    char deep[200];
    memset(deep, 0x91, sizeof deep);
    deep[sizeof deep - 1] = 0;
    assert(!wmi_unpack(deep, sizeof deep, "x").text && has_failed_with("encoding"));
    assert(!wmi_unpack("\xD4\x01x", 3, "x").text && has_failed_with("encoding"));
}
