// The suite's functions.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <wasmill.h>

static void refuse_multiple_of_13(int64_t n) {
    if (n % 13 == 0) wm_fail("refused %" PRId64, n);
}

WM_SCALAR(wm_string, label, wm_string s, int64_t n) {
    if (n == 77) WM_PANIC("refused %" PRId64, n);
    refuse_multiple_of_13(n);
    const size_t room = sizeof ":-9223372036854775808";
    char *text = memcpy(wm_alloc(s.size + room), s.text, s.size);
    return (wm_string){text, s.size + (size_t)snprintf(text + s.size, room, ":%" PRId64, 2 * n)};
}

WM_SCALAR(double, half, wm_optional_double x) { return x.has_value ? x.value / 2 : -1.5; }

WM_SCALAR(wm_optional_bool, flip, bool b) { return (wm_optional_bool){.has_value = !b, .value = true}; }

WM_SCALAR(wm_json, wrap, wm_json v) { return WM_ARRAY(v); }

WM_TABLE(repeat, (wm_string s, int64_t i), wm_string s, int64_t n) {
    for (int64_t i = 0; i < n && !wm_failed(); i++) {
        yield(s, i);
        if (n == 13) wm_fail("refused 13");
    }
}

// The accumulator is [lowest, highest].
static int64_t bound(wm_json range, size_t index) { return wm_to_int(wm_item(range, index)); }

static wm_json widen(wm_json a, wm_json b) {
    return WM_ARRAY(wm_item(bound(a, 0) < bound(b, 0) ? a : b, 0),
                    wm_item(bound(a, 1) > bound(b, 1) ? a : b, 1));
}

static wm_optional_int width(wm_json range) {
    if (wm_is_null(range)) return (wm_optional_int){0};
    return (wm_optional_int){true, bound(range, 1) - bound(range, 0)};
}

WM_AGGREGATE(spread, widen, width, int64_t n) {
    refuse_multiple_of_13(n);
    return WM_ARRAY(wm_int(n), wm_int(n));
}
