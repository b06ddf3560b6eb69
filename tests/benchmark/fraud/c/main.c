#include <string.h>

#include "operators.h"

void wm_open(wm_setup *setup) {
    const char *name = wm_to_text(wm_field(wm_config(setup), "operator"));
    if (strcmp(name, "fraud") == 0) {
        open_fraud(setup);
    } else if (strcmp(name, "visits") == 0) {
        open_visits(setup);
    } else {
        wm_fail("there is no operator \"%s\"", name);
    }
}
