// The parts of column.h that are not worth inlining.
#include <stdlib.h>

#include "column.h"
#include "guest.h"

wm_json wmi_json_at(const wmi_column *column, size_t row, const char *name) {
    if (wmi_gap(column, row) == GAP_MISSING) return (wm_json){.name = name};
    char *text = wmi_take(&wmi_values, wmi_most_json_bytes(column, row));
    return (wm_json){text, (size_t)(wmi_put_json(text, column, row) - text), name};
}

void wmi_free_column(const wmi_column *column) {
    free(column->gaps.data);
    free(column->data.data);
    free(column->text.data);
    free(column->ends.data);
}

wmi_column wmi_kept_for_call(const wmi_column *column) {
    wmi_column kept = *column;
    kept.data.data = wmi_take(&wmi_call.memory, column->data.size);
    wmi_put(kept.data.data, column->data.data, column->data.size);
    return kept;
}
