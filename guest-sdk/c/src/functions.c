// Lists the declared functions, and calls them for columns of arguments.
#include <ctype.h>
#include <stdlib.h>

#include "column.h"
#include "guest.h"

// These three are `field`, `signature` and an item of `returned.failures` in the WIT.
typedef struct {
    wmi_span name;
    uint8_t type;
    bool is_nullable;
} field;

typedef struct {
    wmi_span name;
    uint8_t kind;
    wmi_span parameters, results;
} signature;

typedef struct {
    uint32_t row;
    wmi_span message;
} failure;

// A column of results. Its `bytes` are the `data` of numbers, or the `text` of anything else.
typedef struct {
    int type;
    wmi_buffer gaps, bytes, ends;
} results;

static struct {
    results columns[WMI_MOST_FIELDS];
    size_t column_count, rows;
    wmi_buffer counts, failures;
    wmi_arena messages;
} made;

static int type_of(wmi_field it) { return it.type & ~WMI_NULLABLE; }

static bool is_number(int type) { return type == WMI_INTEGER || type == WMI_FLOAT; }

// The word at the end of a declaration.
static wmi_span name_in(const char *declaration) {
    const char *end = declaration + strlen(declaration), *start = end;
    while (start > declaration && (isalnum((unsigned char)start[-1]) || start[-1] == '_' || start[-1] & 0x80))
        start--;
    return (wmi_span){(char *)start, (size_t)(end - start)};
}

static wmi_span listed(const wmi_field *fields, size_t count, bool has_names) {
    field *list = wm_alloc(count * sizeof *list);
    for (size_t i = 0; i < count; i++) {
        wmi_span name = name_in(has_names ? fields[i].declaration : "result");
        int type = type_of(fields[i]) == WMI_STRING ? WMI_TEXT : type_of(fields[i]);
        list[i] = (field){name, (uint8_t)type, fields[i].type & WMI_NULLABLE};
    }
    return (wmi_span){(char *)list, count};
}

EXPORT("functions", "signatures") wmi_answer *wmi_signatures(void) {
    size_t count = 0;
    for (const wmi_function *it = wmi_first_function; it; it = it->next) count++;
    signature *list = wm_alloc(count * sizeof *list), *next = list;
    for (const wmi_function *it = wmi_first_function; it; it = it->next) {
        *next++ = (signature){name_in(it->name), it->kind, listed(it->parameters, it->parameter_count, true),
                              listed(it->results, it->result_count, it->kind == WMI_TABLE)};
    }
    wmi_keep_values();
    return wmi_answer_with(list, count);
}

static const wmi_function *function_of(uint32_t number) {
    const wmi_function *function = wmi_first_function;
    while (number-- > 0) function = function->next;
    return function;
}

// A parameter, and its column of arguments.
typedef struct {
    const char *name;
    int type;
    const wmi_column *column;
} input;

static void read_json_argument(const input *in, size_t row, wmi_datum *argument) {
    wm_json value = wmi_json_at(in->column, row, in->name);
    *argument = (wmi_datum){.json = {!wm_is_null(value), in->type == WMI_ANY ? value : ABSENT}};
    if (!argument->has_value) return;
    wm_string *string = &argument->string.value;
    if (in->type == WMI_BOOLEAN) argument->boolean.value = wm_to_bool(value);
    if (in->type == WMI_TEXT) argument->text.value = wm_to_text(value);
    if (in->type == WMI_STRING) string->text = wm_to_sized_text(value, &string->size);
}

INLINE void read_argument(const input *in, size_t row, wmi_datum *argument) {
    const wmi_column *column = in->column;
    bool has_value = argument->has_value = wmi_gap(column, row) == GAP_NONE;
    if (in->type == WMI_INTEGER) {
        argument->integer.value = wmi_ints(column)[row];
    } else if (in->type == WMI_FLOAT) {
        argument->real.value = wmi_doubles(column)[row];
    } else if (in->type == WMI_TEXT && column->kind == COLUMN_TEXT && has_value) {
        argument->text.value = wmi_string_at(column, row);
    } else if (in->type == WMI_STRING && column->kind == COLUMN_TEXT && has_value) {
        argument->string.value = (wm_string){wmi_string_at(column, row), wmi_text_at(column, row).size};
    } else {
        read_json_argument(in, row, argument);
    }
}

static wm_json json_of(int type, const wmi_datum *result) {
    switch (result->has_value ? type : -1) {
    case WMI_BOOLEAN: return wm_bool(result->boolean.value);
    case WMI_INTEGER: return wm_int(result->integer.value);
    case WMI_FLOAT: return wm_double(result->real.value);
    case WMI_TEXT: return wm_text(result->text.value);
    case WMI_STRING: return wm_sized_text(result->string.value.text, result->string.value.size);
    case WMI_ANY: return wmi_or_null(result->json.value);
    default: return wm_null();
    }
}

static void add_text(results *column, const wmi_datum *result) {
    wm_json text;
    if (column->type == WMI_TEXT) {
        const char *given = result->has_value ? result->text.value : NULL;
        if (!given) column->gaps.data[made.rows] = GAP_NULL;
        text = (wm_json){given, given ? wmi_length(given) : 0, NULL};
    } else {
        text = json_of(column->type, result);
    }
    if (made.rows > 0) *(char *)wmi_extend(&column->bytes, 1) = column->type == WMI_TEXT ? '\0' : ',';
    // The host traps on a string that is not UTF-8.
    if (!wmi_put_plain(wmi_extend(&column->bytes, text.size), text.text, text.size))
        wmi_check_utf8(text.text, text.size);
    *(uint32_t *)wmi_extend(&column->ends, sizeof(uint32_t)) = (uint32_t)column->bytes.size;
}

INLINE void add_result(results *column, const wmi_datum *result) {
    *(char *)wmi_extend(&column->gaps, 1) = result->has_value ? GAP_NONE : GAP_NULL;
    if (column->type == WMI_INTEGER) {
        *(int64_t *)wmi_extend(&column->bytes, 8) = result->has_value ? result->integer.value : 0;
    } else if (column->type == WMI_FLOAT) {
        *(double *)wmi_extend(&column->bytes, 8) = result->has_value ? result->real.value : 0;
    } else {
        add_text(column, result);
    }
}

static void add_row(const wmi_datum *row) {
    for (size_t i = 0; i < made.column_count; i++) add_result(&made.columns[i], &row[i]);
    made.rows++;
}

// Drops the results from number `kept` on, and notes why the call's `row` has failed.
RARE static void fail_row(uint32_t row, size_t kept) {
    for (results *column = made.columns; column < made.columns + made.column_count; column++) {
        const uint32_t *ends = (void *)column->ends.data;
        column->gaps.size = kept;
        column->bytes.size = is_number(column->type) ? 8 * kept : kept > 0 ? ends[kept - 1] : 0;
        column->ends.size = is_number(column->type) ? 0 : kept * sizeof *ends;
    }
    made.rows = kept;
    const char *message = wm_take_failure();
    failure it = {row, {wmi_take(&made.messages, strlen(message)), strlen(message)}};
    wmi_put(it.message.data, message, it.message.size);
    wmi_append(&made.failures, &it, sizeof it);
}

static void start_results(const wmi_function *function) {
    made.column_count = function->result_count;
    made.rows = made.counts.size = made.failures.size = 0;
    wmi_free_arena(&made.messages);
    for (size_t i = 0; i < made.column_count; i++) {
        results *column = &made.columns[i];
        column->type = function->kind == WMI_AGGREGATE ? WMI_ANY : type_of(function->results[i]);
        column->gaps.size = column->bytes.size = column->ends.size = 0;
    }
    wmi_yield = add_row;
}

static wmi_span span_of(wmi_buffer buffer) { return (wmi_span){buffer.data, buffer.size}; }

static wmi_answer *answer_results(void) {
    static const uint8_t kinds[] = {[WMI_BOOLEAN] = COLUMN_JSON, [WMI_INTEGER] = COLUMN_INTEGER,
                                    [WMI_FLOAT] = COLUMN_FLOAT,  [WMI_TEXT] = COLUMN_TEXT,
                                    [WMI_ANY] = COLUMN_JSON,     [WMI_STRING] = COLUMN_JSON};
    static wmi_column columns[WMI_MOST_FIELDS];
    for (size_t i = 0; i < made.column_count; i++) {
        const results *column = &made.columns[i];
        columns[i] = (wmi_column){.kind = kinds[column->type], .ends = span_of(column->ends)};
        *(is_number(column->type) ? &columns[i].data : &columns[i].text) = span_of(column->bytes);
        if (made.rows > 0 && memchr(column->gaps.data, GAP_NULL, made.rows))
            columns[i].gaps = span_of(column->gaps);
    }
    wmi_answer *answer = wmi_answer_with(NULL, 0);
    answer->returned.counts = span_of(made.counts);
    answer->returned.columns = (wmi_span){(char *)columns, made.column_count};
    answer->returned.failures = (wmi_span){made.failures.data, made.failures.size / sizeof(failure)};
    return answer;
}

EXPORT("functions", "call")
wmi_answer *wmi_call_function(uint32_t number, uint32_t rows, wmi_column *columns, size_t count) {
    const wmi_function *function = function_of(number);
    const bool is_table = function->kind == WMI_TABLE;
    input inputs[WMI_MOST_FIELDS];
    for (size_t i = 0; i < count; i++) {
        wmi_field parameter = function->parameters[i];
        inputs[i] = (input){name_in(parameter.declaration).data, type_of(parameter), &columns[i]};
    }
    start_results(function);
    for (uint32_t row = 0; row < rows; row++) {
        wmi_datum arguments[WMI_MOST_FIELDS], result;
        size_t before = made.rows;
        for (size_t i = 0; i < count; i++) read_argument(&inputs[i], row, &arguments[i]);
        result.has_value = true;
        if (!wmi_has_failed) function->call(arguments, &result);
        if (!wmi_has_failed && !is_table) {
            add_result(made.columns, &result);
            made.rows++;
        }
        if (wmi_has_failed) {
            fail_row(row, before);
            if (!is_table) add_row(&(wmi_datum){.has_value = false});
        }
        if (is_table)
            *(uint32_t *)wmi_extend(&made.counts, sizeof(uint32_t)) = (uint32_t)(made.rows - before);
        wmi_free_values();
    }
    for (size_t i = 0; i < count; i++) wmi_free_column(&columns[i]);
    free(columns);
    return answer_results();
}

EXPORT("functions", "merge")
wmi_answer *wmi_merge_rows(uint32_t number, char *list, size_t size, bool finish) {
    static wmi_buffer merged;
    const wmi_function *function = function_of(number);
    wm_json sum = {.name = "accumulator"};
    for (wm_children it = wm_children_of((wm_json){list, size, sum.name});
         !wmi_has_failed && wm_next_child(&it);) {
        if (wm_is_null(it.value)) continue;
        wmi_assign(&merged, sum.text ? function->merging->merge(sum, it.value) : it.value);
        sum = (wm_json){merged.data, merged.size, sum.name};
        wmi_free_values();
    }
    free(list);
    if (finish && !wmi_has_failed) {
        wmi_datum result = {.has_value = true};
        function->merging->finish(sum, &result);
        sum = json_of(type_of(function->results[0]), &result);
    }
    return wmi_answer_json(sum);
}
