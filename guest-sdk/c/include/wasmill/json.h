// Reading and writing JSON, and the memory and failures that go with it.
//
// Nothing here is freed by its caller. What a function returns lasts until the handler that called it
// returns, and for ever if that is wm_open.
//
// A function that cannot do its work calls wm_fail and returns zero, "" or an absent value. The handler
// may simply go on, since all that it does is then undone.
//
// Names that start with wmi_ or WMI_ are private.
#ifndef WASMILL_JSON_H
#define WASMILL_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WMI_PRINTF(text, first) __attribute__((format(printf, text, first)))
// Expands to an array of these values, and their number.
#define WMI_LIST_OF(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)

// Makes the current record a bad one, or refuses the config in wm_open. The first message is kept.
void wm_fail(const char *format, ...) WMI_PRINTF(1, 2);
// Whether the current handler has failed.
bool wm_failed(void);

// Prints a message and its place, and traps. The host adds the stack and the record.
#define WM_PANIC(...) wmi_panic_at(__FILE__, __LINE__, __VA_ARGS__)
__attribute__((noreturn)) void wmi_panic_at(const char *file, int line, const char *format, ...)
    WMI_PRINTF(3, 4);

// Memory that lasts as JSON values do. It is not zeroed, and is never NULL.
void *wm_alloc(size_t size);

// In a long loop, wm_release frees the values made since wm_mark. Cursors and builders are not affected.
typedef struct {
    void *chunk;
    size_t used;
} wm_position;
wm_position wm_mark(void);
void wm_release(wm_position mark);

// The text of a JSON value, with no NUL at its end. `text` is NULL if the value is absent, and such a
// value is written as null. A record from another guest may hold any bytes.
typedef struct {
    const char *text;
    size_t size;
    // What messages call it, or NULL.
    const char *name;
} wm_json;

typedef enum {
    WM_TYPE_ABSENT,
    WM_TYPE_NULL,
    WM_TYPE_BOOL,
    WM_TYPE_NUMBER,
    WM_TYPE_TEXT,
    WM_TYPE_ARRAY,
    WM_TYPE_OBJECT
} wm_type;

// Reading

// Checks that `text` is one JSON value, nested at most 128 deep. It is not copied.
wm_json wm_parse(const char *text, size_t size);
wm_type wm_type_of(wm_json value);
// Whether it is null or absent.
bool wm_is_null(wm_json value);
// `value`, unless that is null or absent.
wm_json wm_or(wm_json value, wm_json fallback);

// An object's field or an array's item. It is absent if there is none, or if the parent is null or absent.
// Of two fields with one name it is the last. Unlike wm_parse, these check only the text up to what they
// find.
wm_json wm_field(wm_json object, const char *name);
wm_json wm_item(wm_json array, size_t index);

// These fail on a value that is absent or of another type.
bool wm_to_bool(wm_json value);
int64_t wm_to_int(wm_json value);
double wm_to_double(wm_json value);
// UTF-8 with a NUL at its end. It fails on text that holds one.
const char *wm_to_text(wm_json value);
// The same for any text, with its size.
const char *wm_to_sized_text(wm_json value, size_t *size);
// A duration as the manifest writes it, such as "250ms", "10s", "1h30m" or "7d". It is never negative,
// and at most 10,000 years.
int64_t wm_to_millis(wm_json value);

// A cursor over an array or an object:
//
//     for (wm_children it = wm_children_of(array); wm_next_child(&it);) use(it.value);
typedef struct {
    // `name` is absent in an array.
    wm_json name, value;
    // Private.
    wm_json parent;
    const char *next;
} wm_children;
wm_children wm_children_of(wm_json parent);
bool wm_next_child(wm_children *cursor);

// Writing

wm_json wm_null(void);
wm_json wm_bool(bool value);
wm_json wm_int(int64_t value);
// It fails on NaN and infinity.
wm_json wm_double(double value);
// These fail on text that is not UTF-8. NULL gives null.
wm_json wm_text(const char *text);
wm_json wm_sized_text(const char *text, size_t size);

typedef struct {
    const char *name;
    wm_json value;
} wm_member;

// WM_OBJECT({"user", wm_key(cx)}, {"pair", WM_ARRAY(wm_int(1), wm_null())})
#define WM_OBJECT(...) wm_object(WMI_LIST_OF(const wm_member, __VA_ARGS__))
#define WM_ARRAY(...) wm_array(WMI_LIST_OF(const wm_json, __VA_ARGS__))
wm_json wm_object(const wm_member *members, size_t count);
wm_json wm_array(const wm_json *items, size_t count);

// Makes an array or an object piece by piece. It starts as {0}, and is so again when it is finished.
// Finish it in the handler that began it, and pass it by pointer: a copy shares its memory.
typedef struct {
    struct wmi_held *held;
} wm_builder;
void wm_add_item(wm_builder *array, wm_json value);
wm_json wm_finish_array(wm_builder *array);
void wm_add_member(wm_builder *object, const char *name, wm_json value);
wm_json wm_finish_object(wm_builder *object);

#endif
