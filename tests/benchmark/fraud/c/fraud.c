// Flags a large payment to a merchant that is new to the card, and sums up each card's hour.
#include "operators.h"

enum { MOST_AMOUNTS = 8, KEPT_AMOUNTS = 4, HOUR_MS = 3600000 };

static wm_map *merchants;
static wm_list *recent;
static wm_value *due;

static void on_record(wm_context *cx, wm_json payment) {
    wm_json merchant = wm_field(payment, "merchant"), amount = wm_field(payment, "cents");
    int64_t cents = wm_to_int(amount);
    if (cents < 0) {
        wm_fail("the amount is negative");
        return;
    }

    wm_json payments = wm_map_get(cx, merchants, merchant), amounts[MOST_AMOUNTS];
    int64_t count = 0, sum = 0;
    for (wm_cursor it = wm_list_all(cx, recent); count < MOST_AMOUNTS && wm_next(&it);) {
        amounts[count++] = it.value;
        sum += wm_to_int(it.value);
    }
    if (wm_is_null(payments) && count >= 3 && cents * count > 2 * sum) {
        wm_emit(cx, WM_OBJECT({"card", wm_key(cx)}, {"merchant", merchant},
                              {"country", wm_field(payment, "country")}, {"cents", amount},
                              {"usual", wm_int(sum / count)}));
    }

    wm_map_set(cx, merchants, merchant, wm_int(wm_to_int(wm_or(payments, wm_int(0))) + 1));
    if (count == MOST_AMOUNTS) {
        wm_list_clear(cx, recent);
        for (int i = MOST_AMOUNTS - KEPT_AMOUNTS; i < MOST_AMOUNTS; i++)
            wm_list_append(cx, recent, amounts[i]);
    }
    wm_list_append(cx, recent, amount);
    if (wm_is_null(wm_value_get(cx, due))) {
        wm_value_set(cx, due, wm_int(wm_time(cx) + HOUR_MS));
        wm_set_timer(cx, WM_EVENT_TIME, wm_time(cx) + HOUR_MS);
    }
}

static void on_timer(wm_context *cx, wm_domain domain, wm_timestamp time) {
    (void)domain, (void)time;
    int64_t count = 0, payments = 0;
    for (wm_cursor it = wm_map_all(cx, merchants); wm_next(&it); count++) payments += wm_to_int(it.value);
    wm_emit(cx,
            WM_OBJECT({"card", wm_key(cx)}, {"merchants", wm_int(count)}, {"payments", wm_int(payments)}));
    wm_map_clear(cx, merchants);
    wm_list_clear(cx, recent);
    wm_value_clear(cx, due);
}

void open_fraud(wm_setup *setup) {
    WM_SELECT(setup, "merchant", "country", "cents");
    merchants = wm_declare_map(setup, "merchants", NULL);
    recent = wm_declare_list(setup, "recent", NULL);
    due = wm_declare_value(setup, "due", NULL);
    wm_run_operator(setup, (wm_operator){.on_record = on_record, .on_timer = on_timer});
}
