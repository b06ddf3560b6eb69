// The macros make ordinary functions, and read their types.
#include "../src/core/support.h"
#include "check.h"

WM_SCALAR(wm_optional_int, pick, bool b, const int64_t i, double d, const char *t, wm_string s, wm_json j,
          wm_optional_text maybe, wm_optional_int last) {
    if (d < 0) wm_fail("%s", t);
    return b ? (wm_optional_int){true, i + (int64_t)(s.size + j.size) + maybe.has_value} : last;
}

WM_TABLE(count_to, (int64_t i, wm_optional_bool is_last), int64_t n) {
    for (int64_t i = 1; i <= n; i++) yield(i, (wm_optional_bool){i == n, true});
}

static wm_json add(wm_json a, wm_json b) { return wm_int(wm_to_int(a) + wm_to_int(b)); }

WM_AGGREGATE(total, add, wm_to_double, int64_t n) { return wm_int(n); }

static int64_t sum;

static void take_row(int64_t i, wm_optional_bool is_last) { sum += is_last.has_value ? 100 * i : i; }

static void take_data(const wmi_datum *row) { take_row(row[0].integer.value, row[1].boolean); }

static const wmi_function *declared(const char *name) {
    const wmi_function *function = wmi_first_function;
    while (strcmp(function->name, name) != 0) function = function->next;
    return function;
}

void test_functions(void) {
    wm_string s = {"a\0", 2};
    assert(pick(true, 1, -1, "why", s, wm_null(), (wm_optional_text){0}, (wm_optional_int){0}).value == 7);
    assert(has_failed_with("why"));
    const int types[] = {WMI_BOOLEAN,
                         WMI_INTEGER,
                         WMI_FLOAT,
                         WMI_TEXT,
                         WMI_STRING,
                         WMI_ANY,
                         WMI_NULLABLE + WMI_TEXT,
                         WMI_NULLABLE + WMI_INTEGER};
    assert(declared("pick")->parameter_count == 8);
    for (size_t i = 0; i < 8; i++) assert(declared("pick")->parameters[i].type == types[i]);

    count_to(take_row, 3);
    assert(sum == 303);
    wmi_yield = take_data;
    declared("count_to")->call(&(wmi_datum){.integer = {true, 2}}, NULL);
    assert(sum == 504 && declared("count_to")->result_count == 2);

    wmi_datum result;
    declared("total")->merging->finish(add(total(2), total(3)), &result);
    assert(result.real.value == 5 && declared("total")->results[0].type == WMI_FLOAT);
}
