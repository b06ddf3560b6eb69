// Metrics reach the host once a call, which drops them if the call fails.
#include <string.h>

#include "guest.h"

struct wm_counter {
    uint32_t id;
    uint64_t added, stamp;
    wm_counter *older;
};

struct wm_gauge {
    uint32_t id;
    struct {
        bool is_set;
        double value;
    } latest;
    uint64_t stamp;
    wm_gauge *older;
};

static wm_counter *newest_counter;
static wm_gauge *newest_gauge;

wm_counter *wm_declare_counter(wm_setup *setup, const char *name) {
    (void)setup;
    wm_counter *counter = wmi_resize(NULL, sizeof *counter);
    *counter = (wm_counter){.id = wmi_host_declare_counter(name, strlen(name)), .older = newest_counter};
    return newest_counter = counter;
}

void wm_counter_add(wm_counter *counter, uint64_t amount) {
    if (wmi_is_first_change(&counter->stamp)) REMEMBER(counter->added);
    counter->added += amount;
}

wm_gauge *wm_declare_gauge(wm_setup *setup, const char *name) {
    (void)setup;
    uint32_t id = wmi_host_declare_gauge(name, strlen(name));
    // Two with one id would be reported in the order of their declarations, not in that of their writes.
    for (wm_gauge *known = newest_gauge; known; known = known->older) {
        if (known->id == id) return known;
    }
    wm_gauge *gauge = wmi_resize(NULL, sizeof *gauge);
    *gauge = (wm_gauge){.id = id, .older = newest_gauge};
    return newest_gauge = gauge;
}

void wm_gauge_set(wm_gauge *gauge, double value) {
    if (wmi_is_first_change(&gauge->stamp)) REMEMBER(gauge->latest);
    gauge->latest.value = value;
    gauge->latest.is_set = true;
}

void wmi_report_metrics(void) {
    for (wm_counter *counter = newest_counter; counter; counter = counter->older) {
        if (counter->added > 0) wmi_host_add(counter->id, counter->added);
        counter->added = 0;
    }
    for (wm_gauge *gauge = newest_gauge; gauge; gauge = gauge->older) {
        if (gauge->latest.is_set) wmi_host_set(gauge->id, gauge->latest.value);
        gauge->latest.is_set = false;
    }
}
