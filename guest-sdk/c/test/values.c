// The quick ways to read and write values agree with the C library and with the general ones.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

static void check_int(int64_t number) {
    char text[32];
    snprintf(text, sizeof text, "%" PRId64, number);
    assert(is(wm_int(number), text) && wm_to_int(wm_int(number)) == number);
}

static void check_double(double number) {
    char text[40];
    snprintf(text, sizeof text, "%.15g", number);
    if (!strpbrk(text, ".e")) strcat(text, ".0");
    if (strtod(text, NULL) == number) assert(is(wm_double(number), text));
    assert(wm_to_double(wm_double(number)) == number);
}

static void test_numbers(void) {
    for (int64_t number = -1100; number < 11000; number++) check_int(number);
    for (int64_t power = 10; power < INT64_MAX / 10; power *= 10) check_int(power - 1), check_int(power);
    check_int(INT64_MIN), check_int(INT64_MAX), check_double(-0.0);
    wm_position mark = wm_mark();
    for (int i = 0; i < 30000; i++, wm_release(mark)) {
        const double scales[] = {1, 100, -10000, 100000, 3};
        int64_t number = (int64_t)next_random() >> i % 64;
        check_int(number);
        check_double((double)number / scales[i % 5]);
    }
    assert(wm_to_int((wm_json){" 12\n", 4, NULL}) == 12);
    const char *const others[] = {"", "-", "01", "1.0", "1 2", "9223372036854775808"};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        wm_to_int((wm_json){others[i], strlen(others[i]), "n"});
        assert(has_failed_with("`n` must be a 64-bit integer"));
    }
}

// Text is copied by words, so each length and place is a case of its own. The heap shows a read too far.
static void check_text(size_t size, size_t place, char odd, const char *escape) {
    char *text = malloc(size), expected[64];
    assert(text);
    memset(text, 'a', size);
    text[place] = odd;
    snprintf(expected, sizeof expected, "\"%.*s%s%.*s\"", (int)place, text, escape, (int)(size - place - 1),
             text + place + 1);
    wm_json value = wm_sized_text(text, size);
    assert(odd == '\xFF' ? has_failed_with("must be UTF-8") : is(value, expected));
    size_t size_back;
    assert(odd == '\xFF' ||
           (memcmp(wm_to_sized_text(value, &size_back), text, size) == 0 && size_back == size));
    free(text);
}

static void test_text(void) {
    for (size_t size = 1; size < 40; size++) {
        for (size_t place = 0; place < size; place++) {
            check_text(size, place, ' ', " ");
            check_text(size, place, '"', "\\\"");
            check_text(size, place, '\\', "\\\\");
            check_text(size, place, '\x1F', "\\u001f");
            check_text(size, place, '\xFF', "");
        }
    }
    wm_to_text((wm_json){"\"a\",\"b\"", 7, "s"});
    assert(has_failed_with("`s` must be text"));
}

// The loop crosses the ends of several chunks of memory.
static void test_objects(void) {
    for (int i = 0; i < 20000; i++) {
        wm_json object = WM_OBJECT({"a", wm_text("b")}, {i % 7 ? "n" : "\n", (wm_json){0}});
        wm_int(i);
        assert(is(object, i % 7 ? "{\"a\":\"b\",\"n\":null}" : "{\"a\":\"b\",\"\\n\":null}"));
    }
    assert(is(wm_object(NULL, 0), "{}"));
    assert(is(WM_OBJECT({"", wm_null()}, {"eight_ch", wm_null()}), "{\"\":null,\"eight_ch\":null}"));
    assert(is(WM_OBJECT({"a long \"name\"", wm_null()}), "{\"a long \\\"name\\\"\":null}"));
}

void test_values(void) {
    test_numbers();
    test_text();
    test_objects();
}
