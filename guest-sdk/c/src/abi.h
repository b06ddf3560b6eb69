// The world `sdk` of operator.wit in the component model's canonical ABI. Every `wasmill build` holds
// these signatures to the WIT. Lists and strings that the host hands over come from malloc.
#ifndef WASMILL_ABI_H
#define WASMILL_ABI_H

#include "core/support.h"

// Linters read this for another target.
#ifdef __wasm__
#define IMPORT(interface, name) \
    __attribute__((import_module("wasmill:operator/" interface "@0.1.0"), import_name(name)))
#define EXPORT_AS(name) __attribute__((export_name(name)))
#else
#define IMPORT(interface, name)
#define EXPORT_AS(name)
#endif
#define EXPORT(interface, name) EXPORT_AS("wasmill:operator/" interface "@0.1.0#" name)

typedef struct {
    bool is_some;
    wmi_span bytes;
} wmi_option;

enum { COLUMN_INTEGER, COLUMN_FLOAT, COLUMN_TEXT, COLUMN_JSON, COLUMN_BINARY };
enum { GAP_NONE, GAP_NULL, GAP_MISSING };

typedef struct {
    uint8_t kind;
    wmi_span gaps, data, text, ends;
} wmi_column;

// This SDK gives all its commands in `buffer`.
typedef struct {
    wmi_span buffer, heads, columns, names;
} wmi_commands;

// What `read-entries` gives.
typedef struct {
    wmi_column keys, values;
} wmi_entries;

typedef struct {
    wmi_span groups;
    wmi_entries entries;
    wmi_option next;
} wmi_page;

// `snapshot.entry`.
typedef struct {
    wmi_option key;
    wmi_span value;
} wmi_entry;

// What an export returns. An error is a string, in place of the list.
typedef struct {
    bool is_error;
    union {
        wmi_span list;
        // These two are of `on-columns`.
        struct {
            uint32_t count;
            wmi_span commands;
        } handled;
        struct {
            bool has_event;
            uint32_t event;
            wmi_span message;
        } failure;
        // This is of `functions.call`.
        struct {
            wmi_span counts, columns, failures;
        } returned;
    };
} wmi_answer;

typedef enum { ROLE_OPERATOR, ROLE_AGGREGATE, ROLE_WINDOW_FUNCTION } wmi_role;

// Those before STATE_SPLIT_LIST are keyed.
typedef enum {
    STATE_VALUE,
    STATE_LIST,
    STATE_MAP,
    STATE_REDUCING,
    STATE_AGGREGATING,
    STATE_SPLIT_LIST,
    STATE_UNION_LIST,
    STATE_BROADCAST,
} wmi_kind;

IMPORT("setup", "config") void wmi_host_config(wmi_span *config);
IMPORT("setup", "declare-state")
uint32_t wmi_host_declare_state(const char *name, size_t size, wmi_kind kind);
IMPORT("setup", "set-ttl") void wmi_host_set_ttl(uint32_t state, uint64_t millis, uint32_t domain);
IMPORT("setup", "set-version") void wmi_host_set_version(uint32_t state, uint32_t version, uint32_t oldest);
IMPORT("setup", "declare-output") uint32_t wmi_host_declare_output(const char *name, size_t size);
IMPORT("setup", "select-fields") void wmi_host_select_fields(const wmi_span *names, size_t count);
IMPORT("setup", "declare-role") void wmi_host_declare_role(wmi_role role);
IMPORT("setup", "use-packed-values") void wmi_host_use_packed_values(void);

IMPORT("log", "write") void wmi_host_log(uint32_t level, const char *message, size_t size);
IMPORT("metrics", "declare-counter") uint32_t wmi_host_declare_counter(const char *name, size_t size);
IMPORT("metrics", "declare-gauge") uint32_t wmi_host_declare_gauge(const char *name, size_t size);
IMPORT("metrics", "add") void wmi_host_add(uint32_t counter, uint64_t amount);
IMPORT("metrics", "set") void wmi_host_set(uint32_t gauge, double value);

IMPORT("column-state", "read-values")
void wmi_host_read_values(uint32_t state, uint32_t slot, wmi_column *values);
IMPORT("column-state", "read-entries")
void wmi_host_read_entries(uint32_t state, uint32_t event, const char *key, size_t size,
                           wmi_entries *entries);
IMPORT("column-state", "read-page")
void wmi_host_read_page(uint32_t state, uint32_t event, const char *start, size_t size, uint32_t limit,
                        wmi_page *page);
IMPORT("column-state", "apply") void wmi_host_apply(const wmi_commands *commands, size_t count);

// The page is a list of spans.
IMPORT("window-records", "next-page") void wmi_host_next_page(wmi_span *page);
IMPORT("output", "emit") void wmi_host_emit(uint32_t output, const char *record, size_t size);

#endif
