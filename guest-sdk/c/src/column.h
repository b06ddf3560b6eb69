// Reads the columns that the host hands over.
#ifndef WASMILL_COLUMN_H
#define WASMILL_COLUMN_H

#include "abi.h"

// The number of rows of a column that has `ends`.
INLINE size_t wmi_rows(const wmi_column *column) { return column->ends.size / sizeof(uint32_t); }

INLINE int wmi_gap(const wmi_column *column, size_t row) {
    return column->gaps.size > 0 ? column->gaps.data[row] : GAP_NONE;
}

INLINE const int64_t *wmi_ints(const wmi_column *column) { return (const void *)column->data.data; }
INLINE const double *wmi_doubles(const wmi_column *column) { return (const void *)column->data.data; }

// A row's part of `text`.
INLINE wmi_span wmi_text_at(const wmi_column *column, size_t row) {
    const uint32_t *ends = (const void *)column->ends.data;
    uint32_t start = row > 0 ? ends[row - 1] + 1 : 0;
    return (wmi_span){column->text.data + start, ends[row] - start};
}

// The bytes of `count` rows of a binary column. A missing row has none.
INLINE wmi_span wmi_bytes_at(const wmi_column *column, size_t row, size_t count) {
    const uint32_t *ends = (const void *)column->ends.data;
    uint32_t start = row > 0 ? ends[row - 1] : 0;
    return (wmi_span){column->data.data + start, count > 0 ? ends[row + count - 1] - start : 0};
}

// A row of a text column with a NUL at its end, which lasts at least as the handler's values do.
INLINE const char *wmi_string_at(const wmi_column *column, size_t row) {
    wmi_span text = wmi_text_at(column, row);
    return row + 1 < wmi_rows(column) ? text.data : wmi_copy(text.data, text.size, NULL).text;
}

// The most bytes that the JSON of a row of a record's field can have.
INLINE size_t wmi_most_json_bytes(const wmi_column *column, size_t row) {
    return MOST_INT_BYTES + (column->kind == COLUMN_INTEGER ? 0 : wmi_text_at(column, row).size);
}

// Writes that JSON as the record has it, and returns its end. The row must not be missing.
INLINE char *wmi_put_json(char *to, const wmi_column *column, size_t row) {
    if (wmi_gap(column, row) != GAP_NONE) return (char *)memcpy(to, "null", 4) + 4;
    if (column->kind == COLUMN_INTEGER) return wmi_put_int(to, wmi_ints(column)[row]);
    wmi_span text = wmi_text_at(column, row);
    bool needs_quotes = column->kind == COLUMN_TEXT;
    *to = '"';
    to = wmi_put(to + needs_quotes, text.data, text.size);
    *to = '"';
    return to + needs_quotes;
}

// The same as one of the handler's values, for any row.
wm_json wmi_json_at(const wmi_column *column, size_t row, const char *name);

void wmi_free_column(const wmi_column *column);
// Moves a binary column's bytes to the call's memory, where they outlast the column.
wmi_column wmi_kept_for_call(const wmi_column *column);

#endif
