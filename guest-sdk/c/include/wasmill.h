// Write wasmill operators in C.
//
//     static wm_value *count;
//
//     static void on_record(wm_context *cx, wm_json record) {
//         wm_json next = wm_int(wm_to_int(wm_or(wm_value_get(cx, count), wm_int(0))) + 1);
//         wm_value_set(cx, count, next);
//         wm_emit(cx, WM_OBJECT({"word", wm_key(cx)}, {"count", next}));
//     }
//
//     void wm_open(wm_setup *setup) {
//         count = wm_declare_value(setup, "count", NULL);
//         wm_run_operator(setup, (wm_operator){.on_record = on_record});
//     }
//
// Handling a record is a transaction. After wm_fail or a trap its state writes, timers and output are
// undone, and it goes to the operator's `errors` stream. The host may replace the instance at any time,
// so what must last belongs in state. wasmill/json.h has the rules for memory and failures.
#ifndef WASMILL_H
#define WASMILL_H

#include "wasmill/functions.h"
#include "wasmill/json.h"

// Milliseconds since 1970-01-01T00:00:00Z.
typedef int64_t wm_timestamp;
// The watermark before the first.
#define WM_NO_TIME INT64_MIN

// The clock that a timer or an expiry follows: the watermark, or the host's wall clock.
typedef enum { WM_EVENT_TIME, WM_PROCESSING_TIME } wm_domain;

// Takes declarations during wm_open. An output or metric that is declared again is the same one.
typedef struct wm_setup wm_setup;
// The record or timer that is being handled. State is reached through it, for its key.
typedef struct wm_context wm_context;

// Opening

// You define this, unless the component has only functions. It reads the config, makes the same declarations
// each time, and calls one of the wm_run_ functions.
void wm_open(wm_setup *setup);

// The node's `config` table from the manifest.
wm_json wm_config(const wm_setup *setup);

// Asks for only these fields of each record, which are quicker to search than all. A nested one is asked
// for as "a.b", and arrives under that name. Several calls add up, and a name may be repeated.
#define WM_SELECT(setup, ...) wm_select(setup, WMI_LIST_OF(const char *const, __VA_ARGS__))
void wm_select(wm_setup *setup, const char *const *fields, size_t count);

typedef struct wm_snapshot wm_snapshot;

// Only `on_record` is required.
typedef struct {
    void (*on_record)(wm_context *cx, wm_json record);
    void (*on_timer)(wm_context *cx, wm_domain domain, wm_timestamp time);
    // Handles a record of the `broadcast` input, which has no key.
    void (*on_broadcast)(wm_context *cx, wm_json record);
    // These two cover what the operator keeps in its own memory. The host cannot undo changes to that, so
    // such an operator gets one record a call, and a trap sends the job back to its last checkpoint.
    void (*save)(wm_snapshot *snapshot);
    void (*restore)(wm_json key, wm_json value);
} wm_operator;
void wm_run_operator(wm_setup *setup, wm_operator code);

// Adds an entry, which follows its key in a rescale. Entries whose key is null or absent are split evenly.
void wm_save(wm_snapshot *snapshot, wm_json key, wm_json value);

// The current record or timer

// Its key: the field's value, an array for several fields, or absent if the operator has no key.
wm_json wm_key(const wm_context *cx);
// Its time. It fails if the record has none.
wm_timestamp wm_time(const wm_context *cx);
// The watermark that it meets. Inside an event-time timer that is the timer's time.
wm_timestamp wm_watermark(const wm_context *cx);
// The host's wall clock.
wm_timestamp wm_now(const wm_context *cx);
// Whether the record came from the `right` input of an operator with two.
bool wm_is_right(const wm_context *cx);

// A key has at most one timer for each domain and time. One that is due fires before the next record.
void wm_set_timer(wm_context *cx, wm_domain domain, wm_timestamp time);
void wm_cancel_timer(wm_context *cx, wm_domain domain, wm_timestamp time);

// Output

typedef struct {
    uint32_t id;
} wm_output;
// Declares a side output, which the manifest reads as OPERATOR.name.
wm_output wm_declare_output(wm_setup *setup, const char *name);

// These emit a record's bytes, which need not be JSON, at the time of the current record or event-time
// timer. From a processing-time timer it has the earliest time that is not late.
void wm_emit(wm_context *cx, wm_json record);
void wm_emit_to(wm_context *cx, wm_output output, wm_json record);
// Raises the main output's watermark, if the manifest gives the operator `time.watermark = "guest"`.
void wm_emit_watermark(wm_context *cx, wm_timestamp time);

// State. Its name finds it again in a checkpoint. Reading what is not there gives an absent value.

// A declaration takes NULL for a state that never expires, at version 0.
typedef struct {
    // Each value, element or entry of a keyed state expires this long after it was written, unless 0.
    int64_t ttl_ms;
    wm_domain ttl_domain;
    // The version in which values are written.
    uint16_t version;
    // Turns a value of a version from `oldest` up into one of the current version, when it is read.
    wm_json (*migrate)(uint16_t version, wm_json old);
    uint16_t oldest;
} wm_state_options;

// One value for each key.
typedef struct wm_value wm_value;
wm_value *wm_declare_value(wm_setup *setup, const char *name, const wm_state_options *options);
wm_json wm_value_get(wm_context *cx, wm_value *state);
void wm_value_set(wm_context *cx, wm_value *state, wm_json value);
void wm_value_clear(wm_context *cx, wm_value *state);

// One accumulator for each key. A reducing state keeps its first input as it is, and an aggregating one
// passes it to `fold` with an absent accumulator.
typedef struct wm_fold wm_fold;
typedef wm_json wm_fold_function(wm_json accumulator, wm_json input);
wm_fold *wm_declare_reducing(wm_setup *setup, const char *name, wm_fold_function *fold,
                             const wm_state_options *options);
wm_fold *wm_declare_aggregating(wm_setup *setup, const char *name, wm_fold_function *fold,
                                const wm_state_options *options);
void wm_fold_add(wm_context *cx, wm_fold *state, wm_json input);
wm_json wm_fold_get(wm_context *cx, wm_fold *state);
void wm_fold_clear(wm_context *cx, wm_fold *state);

// A cursor over a list, a map or a window, which fetches a page at a time. It may be left unfinished.
// A copy shares its page, so advance only one of the two, and neither after the handler has returned.
//
//     for (wm_cursor it = wm_list_all(cx, list); wm_next(&it);) use(it.value);
typedef struct wm_cursor {
    // Only a map's entries have a key.
    wm_json key, value;
    // Private.
    bool (*advance)(struct wm_cursor *cursor);
    wm_context *cx;
    struct wmi_state *state;
    struct wmi_held *page;
    const char *at, *end;
    size_t start_size;
    uint16_t limit, stage;
} wm_cursor;
bool wm_next(wm_cursor *cursor);

// A list for each key, or for each parallel instance. A rescale redistributes a split list's elements evenly,
// and gives every instance all those of a union list.
typedef struct wm_list wm_list;
wm_list *wm_declare_list(wm_setup *setup, const char *name, const wm_state_options *options);
wm_list *wm_declare_split_list(wm_setup *setup, const char *name, const wm_state_options *options);
wm_list *wm_declare_union_list(wm_setup *setup, const char *name, const wm_state_options *options);
void wm_list_append(wm_context *cx, wm_list *state, wm_json element);
// Finish with the cursor before you change the list.
wm_cursor wm_list_all(wm_context *cx, wm_list *state);
void wm_list_clear(wm_context *cx, wm_list *state);

// An ordered map for each key, or a broadcast map, which every instance holds and only `on_broadcast`
// may write. Integer keys sort by value, text by its bytes, and any other by its JSON. A whole number within
// 64 bits is an integer key however it is spelled, so 1.0 comes back as 1. Any other number, and one inside
// an array or an object, counts as it is spelled: 1.5 and 1.50 are two keys.
typedef struct wm_map wm_map;
wm_map *wm_declare_map(wm_setup *setup, const char *name, const wm_state_options *options);
wm_map *wm_declare_broadcast(wm_setup *setup, const char *name, const wm_state_options *options);
wm_json wm_map_get(wm_context *cx, wm_map *state, wm_json key);
void wm_map_set(wm_context *cx, wm_map *state, wm_json key, wm_json value);
void wm_map_remove(wm_context *cx, wm_map *state, wm_json key);
// Entries that a cursor has given may be changed or removed meanwhile.
wm_cursor wm_map_all(wm_context *cx, wm_map *state);
// The entries from the first key that is not below `start`.
wm_cursor wm_map_from(wm_context *cx, wm_map *state, wm_json start);
void wm_map_clear(wm_context *cx, wm_map *state);

// A batch at a time

// Records that follow each other in one input. Their number is not fixed, so no result should depend on it.
// The arrays that come with it last as JSON values do.
typedef struct {
    size_t rows;
    // The number of distinct keys, and for each row the place of its key among them.
    size_t key_count;
    const uint32_t *key_index;
} wm_batch;

// `on_batch` is required, and takes the place of `on_record`. It cannot set or cancel timers. If it fails,
// all that it did is undone, and it gets the records again in smaller batches until the bad one is alone.
typedef struct {
    void (*on_batch)(const wm_batch *batch);
    void (*on_timer)(wm_context *cx, wm_domain domain, wm_timestamp time);
    void (*on_broadcast)(wm_context *cx, wm_json record);
} wm_batch_operator;
void wm_run_batch_operator(wm_setup *setup, wm_batch_operator code);

// A field of each row, which is quickest after WM_SELECT. These fail as wm_to_int and its like do.
const wm_json *wm_batch_values(const wm_batch *batch, const char *field);
const int64_t *wm_batch_ints(const wm_batch *batch, const char *field);
const double *wm_batch_doubles(const wm_batch *batch, const char *field);
const char *const *wm_batch_texts(const wm_batch *batch, const char *field);
// wm_key and wm_time of each row.
const wm_json *wm_batch_keys(const wm_batch *batch);
const wm_timestamp *wm_batch_times(const wm_batch *batch);
// The context of one row, for wm_emit, maps, lists and the like. Output leaves in the order of the rows.
wm_context *wm_batch_row(const wm_batch *batch, size_t row);

// A value state for each distinct key, as an array of `key_count`. Setting an absent value clears it.
wm_json *wm_batch_get(const wm_batch *batch, wm_value *state);
void wm_batch_set(const wm_batch *batch, wm_value *state, const wm_json *values);
// The same for integers. What is null or absent reads as `fallback`.
int64_t *wm_batch_get_ints(const wm_batch *batch, wm_value *state, int64_t fallback);
void wm_batch_set_ints(const wm_batch *batch, wm_value *state, const int64_t *values);

// A field of the output, with an item for each row in one of the arrays.
typedef struct {
    const char *name;
    const wm_json *values;
    const int64_t *ints;
    const double *doubles;
    const char *const *texts;
} wm_column;

// Emits an object for each row: WM_BATCH_EMIT(batch, {"user", .values = keys}, {"visits", .ints = counts})
#define WM_BATCH_EMIT(batch, ...) \
    wm_batch_emit_to(batch, (wm_output){0}, WMI_LIST_OF(const wm_column, __VA_ARGS__))
void wm_batch_emit_to(const wm_batch *batch, wm_output output, const wm_column *columns, size_t count);

// Code in a window. It has no state.

// An incremental aggregate: the window keeps an accumulator, never the records.
typedef struct {
    // An accumulator of no records.
    wm_json (*create)(void);
    // Adds a record to an accumulator.
    wm_fold_function *add;
    // Combines the accumulators of an earlier and a later part of the window.
    wm_fold_function *merge;
    // An object, whose fields join the key and the window's bounds. Left out, it is the accumulator.
    wm_json (*result)(wm_json accumulator);
} wm_aggregate;
void wm_run_aggregate(wm_setup *setup, wm_aggregate code);

// A window that is firing. `end` is exclusive, and in a count window both bounds are WM_NO_TIME.
typedef struct {
    wm_json key;
    wm_timestamp start, end;
    // Its records, in order of arrival.
    wm_cursor records;
} wm_window;
void wm_run_window_function(wm_setup *setup, void (*on_window)(wm_window *window));
void wm_window_emit(wm_window *window, wm_json record);
void wm_window_emit_to(wm_window *window, wm_output output, wm_json record);

// Logs and metrics. What a failed record did to a metric does not count.

typedef enum { WM_DEBUG, WM_INFO, WM_WARN, WM_ERROR } wm_level;
void wm_log(wm_level level, const char *format, ...) WMI_PRINTF(2, 3);

typedef struct wm_counter wm_counter;
wm_counter *wm_declare_counter(wm_setup *setup, const char *name);
void wm_counter_add(wm_counter *counter, uint64_t amount);

typedef struct wm_gauge wm_gauge;
wm_gauge *wm_declare_gauge(wm_setup *setup, const char *name);
void wm_gauge_set(wm_gauge *gauge, double value);

#endif
