// Functions for a manifest's expressions and aggregates. Each macro stands where the head of a C function
// would. It declares that function, which other code and native tests can call, and exports it by its name.
//
//     WM_SCALAR(double, with_tax, int64_t cents, double rate) { return (double)cents * (1 + rate); }
//
// A function has from 1 to 8 parameters. They and its results have these types:
//
//     bool            wm_optional_bool      boolean
//     int64_t         wm_optional_int       integer
//     double          wm_optional_double    float
//     const char *    wm_optional_text      text; an argument that holds a NUL makes the row a bad one
//     wm_string       wm_optional_string    any text
//     wm_json         wm_optional_json      any value
//
// It is not called for a row with null for a parameter that is not optional. It has no config and no state,
// and may be called more than once for a row. wm_fail makes the row a bad one. Its arguments, and the values
// that it makes, last until its result has been copied.
#ifndef WASMILL_FUNCTIONS_H
#define WASMILL_FUNCTIONS_H

#include "json.h"

// UTF-8 that may hold a NUL. An argument also has one at its end.
typedef struct {
    const char *text;
    size_t size;
} wm_string;

// A value or null, which is {0}.
#define WMI_OPTIONAL(type) \
    struct { \
        bool has_value; \
        type value; \
    }
typedef WMI_OPTIONAL(bool) wm_optional_bool;
typedef WMI_OPTIONAL(int64_t) wm_optional_int;
typedef WMI_OPTIONAL(double) wm_optional_double;
typedef WMI_OPTIONAL(const char *) wm_optional_text;
typedef WMI_OPTIONAL(wm_string) wm_optional_string;
typedef WMI_OPTIONAL(wm_json) wm_optional_json;

// One value for each row: `type name(...)`.
#define WM_SCALAR(type, name, ...) \
    type name(__VA_ARGS__); \
    static void wmi_call_##name(const wmi_datum *wmi_in, wmi_datum *wmi_out) { \
        WMI_AS(type, *wmi_out) = name(WMI_EACH(WMI_ARGUMENT, __VA_ARGS__)); \
    } \
    WMI_EXPORT(name, WMI_SCALAR, NULL, (type), __VA_ARGS__) \
    type name(__VA_ARGS__)

// Any number of rows for each row: `void name(void (*yield) columns, ...)`. It calls `yield` for each.
//
//     WM_TABLE(count_to, (int64_t i, bool is_last), int64_t n) {
//         for (int64_t i = 1; i <= n; i++) yield(i, i == n);
//     }
#define WM_TABLE(name, columns, ...) \
    void name(void(*yield) columns, __VA_ARGS__); \
    static void wmi_yield_##name(WMI_EACH(WMI_PARAMETER, WMI_SPREAD columns)) { \
        wmi_datum wmi_row[WMI_COUNT(WMI_SPREAD columns)]; \
        WMI_EACH(WMI_STORE, WMI_SPREAD columns); \
        wmi_yield(wmi_row); \
    } \
    static void wmi_call_##name(const wmi_datum *wmi_in, wmi_datum *wmi_out) { \
        (void)wmi_out; \
        name(wmi_yield_##name, WMI_EACH(WMI_ARGUMENT, __VA_ARGS__)); \
    } \
    WMI_EXPORT(name, WMI_TABLE, NULL, columns, __VA_ARGS__) \
    void name(void(*yield) columns, __VA_ARGS__)

// One value for many rows: `wm_json name(...)`, which gives the accumulator of one row, or null to leave the
// row out. `wm_json merge(wm_json earlier, wm_json later)` combines two accumulators. `result` takes one,
// which is absent if there were no rows, and returns any of the types above.
#define WM_AGGREGATE(name, merge, result, ...) \
    wm_json name(__VA_ARGS__); \
    typedef __typeof__(result(wm_null())) wmi_type_##name; \
    static void wmi_call_##name(const wmi_datum *wmi_in, wmi_datum *wmi_out) { \
        wmi_out->json.value = name(WMI_EACH(WMI_ARGUMENT, __VA_ARGS__)); \
    } \
    static void wmi_finish_##name(wm_json wmi_in, wmi_datum *wmi_out) { \
        WMI_AS(wmi_type_##name, *wmi_out) = result(wmi_in); \
    } \
    static const wmi_merging wmi_merging_##name = {merge, wmi_finish_##name}; \
    WMI_EXPORT(name, WMI_AGGREGATE, &wmi_merging_##name, (wmi_type_##name), __VA_ARGS__) \
    wm_json name(__VA_ARGS__)

// For native tests: the message of wm_fail, which is then forgotten. NULL if there is none.
const char *wm_take_failure(void);

// The rest is private.

enum { WMI_SCALAR, WMI_TABLE, WMI_AGGREGATE };
// Those before WMI_STRING are the `value-type` of operator.wit.
enum { WMI_BOOLEAN, WMI_INTEGER, WMI_FLOAT, WMI_TEXT, WMI_ANY, WMI_STRING, WMI_NULLABLE = 8 };
enum { WMI_MOST_FIELDS = 8 };

// An argument or a result.
typedef union {
    bool has_value;
    wm_optional_bool boolean;
    wm_optional_int integer;
    wm_optional_double real;
    wm_optional_text text;
    wm_optional_string string;
    wm_optional_json json;
} wmi_datum;

typedef struct {
    // As in the source, such as "const char *s".
    const char *declaration;
    uint8_t type;
} wmi_field;

typedef struct {
    wm_json (*merge)(wm_json earlier, wm_json later);
    void (*finish)(wm_json accumulator, wmi_datum *result);
} wmi_merging;

typedef struct wmi_function {
    const char *name;
    uint8_t kind;
    void (*call)(const wmi_datum *arguments, wmi_datum *result);
    const wmi_merging *merging;
    size_t parameter_count, result_count;
    wmi_field parameters[WMI_MOST_FIELDS], results[WMI_MOST_FIELDS];
    struct wmi_function *next;
} wmi_function;

void wmi_register(wmi_function *function);
// Takes a row of the table function that is running.
extern void (*wmi_yield)(const wmi_datum *row);

// clang-format off
#define WMI_EXPORT(name, kind, merging, results, ...) \
    __attribute__((constructor)) static void wmi_register_##name(void) { \
        static wmi_function wmi_it = { \
            #name, kind, wmi_call_##name, merging, WMI_COUNT(__VA_ARGS__), WMI_COUNT(WMI_SPREAD results), \
            {WMI_EACH(WMI_FIELD, __VA_ARGS__)}, {WMI_EACH(WMI_FIELD, WMI_SPREAD results)}, NULL}; \
        wmi_register(&wmi_it); \
    }

// Picks by the type in a parameter's declaration, which only a function's type can take apart.
#define WMI_PICK(declaration, plain, optional, it) _Generic((void (*)(declaration))0, \
    void (*)(bool): plain(it, boolean, WMI_BOOLEAN), \
    void (*)(int64_t): plain(it, integer, WMI_INTEGER), \
    void (*)(double): plain(it, real, WMI_FLOAT), \
    void (*)(const char *): plain(it, text, WMI_TEXT), \
    void (*)(wm_string): plain(it, string, WMI_STRING), \
    void (*)(wm_json): plain(it, json, WMI_ANY), \
    void (*)(wm_optional_bool): optional(it, boolean, WMI_BOOLEAN), \
    void (*)(wm_optional_int): optional(it, integer, WMI_INTEGER), \
    void (*)(wm_optional_double): optional(it, real, WMI_FLOAT), \
    void (*)(wm_optional_text): optional(it, text, WMI_TEXT), \
    void (*)(wm_optional_string): optional(it, string, WMI_STRING), \
    void (*)(wm_optional_json): optional(it, json, WMI_ANY))
#define WMI_VALUE(it, member, type) (it).member.value
#define WMI_MEMBER(it, member, type) (it).member
#define WMI_TYPE(it, member, type) type
#define WMI_NULLABLE_TYPE(it, member, type) WMI_NULLABLE + type

// The part of a wmi_datum that has the declaration's type.
#define WMI_AS(declaration, it) WMI_PICK(declaration, WMI_VALUE, WMI_MEMBER, it)
#define WMI_FIELD(i, declaration) {#declaration, WMI_PICK(declaration, WMI_TYPE, WMI_NULLABLE_TYPE, i)}
#define WMI_ARGUMENT(i, declaration) WMI_AS(declaration, wmi_in[i])
#define WMI_PARAMETER(i, declaration) __typeof__(WMI_AS(declaration, *(wmi_datum *)0)) wmi_##i
#define WMI_STORE(i, declaration) wmi_row[i].has_value = true, WMI_AS(declaration, wmi_row[i]) = wmi_##i

// WMI_EACH(m, a, b) is m(0, a), m(1, b).
#define WMI_SPREAD(...) __VA_ARGS__
#define WMI_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define WMI_COUNT(...) WMI_NINTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define WMI_EACH(m, ...) WMI_NINTH(__VA_ARGS__, WMI_8, WMI_7, WMI_6, WMI_5, WMI_4, WMI_3, WMI_2, WMI_1, 0)(m, __VA_ARGS__)
#define WMI_1(m, a) m(0, a)
#define WMI_2(m, a, b) WMI_1(m, a), m(1, b)
#define WMI_3(m, a, b, c) WMI_2(m, a, b), m(2, c)
#define WMI_4(m, a, b, c, d) WMI_3(m, a, b, c), m(3, d)
#define WMI_5(m, a, b, c, d, e) WMI_4(m, a, b, c, d), m(4, e)
#define WMI_6(m, a, b, c, d, e, f) WMI_5(m, a, b, c, d, e), m(5, f)
#define WMI_7(m, a, b, c, d, e, f, g) WMI_6(m, a, b, c, d, e, f), m(6, g)
#define WMI_8(m, a, b, c, d, e, f, g, h) WMI_7(m, a, b, c, d, e, f, g), m(7, h)
// clang-format on

#endif
